"""Reads a folder with TensorBoard's own reader, and prints what it found."""

import io
import json
import sys
import wave

import numpy as np
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import (
    STORE_EVERYTHING_SIZE_GUIDANCE,
    EventAccumulator,
)


def pixels(event):
    image = np.asarray(Image.open(io.BytesIO(event.encoded_image_string)))
    return {"step": event.step, "size": [event.height, event.width], "pixels": image.tolist()}


def samples(event):
    with wave.open(io.BytesIO(event.encoded_audio_string)) as sound:
        frames = np.frombuffer(sound.readframes(event.length_frames), np.int16).reshape(
            -1, sound.getnchannels()
        )
        return {
            "step": event.step,
            "rates": [event.sample_rate, sound.getframerate()],
            "frames": frames.tolist(),
        }


if __name__ == "__main__":
    # Purging would hide a step that is in the files twice.
    reader = EventAccumulator(
        sys.argv[1], STORE_EVERYTHING_SIZE_GUIDANCE, purge_orphaned_data=False
    ).Reload()
    tags = reader.Tags()
    found = {
        "scalars": {
            tag: [{"step": e.step, "value": e.value} for e in reader.Scalars(tag)]
            for tag in tags["scalars"]
        },
        "images": {tag: [pixels(event) for event in reader.Images(tag)] for tag in tags["images"]},
        "audio": {tag: [samples(event) for event in reader.Audio(tag)] for tag in tags["audio"]},
    }
    json.dump(found, sys.stdout)
