"""The time and the mean loss at the end of each window, from the files of a run that goes on."""

import json
import struct
import sys
from pathlib import Path
from typing import Any, NamedTuple


class Reading(NamedTuple):
    time: float
    loss: float


def whole_lines(file: Path) -> list[Any]:
    return list(map(json.loads, file.read_text().split("\n")[:-1])) if file.exists() else []


def baseline_readings(folder: Path) -> list[Reading]:
    return [Reading(**line) for line in whole_lines(folder / "readings.jsonl")]


def times_of_training_lines(folder: Path) -> list[float]:
    """From TensorBoard's clock. trainer's own samples_per_second leaves out its logging."""
    records = b"".join(file.read_bytes() for file in folder.glob("tensorboard/*"))
    # After a record's length and checksum comes an event, whose first field is the time.
    head = struct.Struct("<Q5xd")
    times = []
    start = 0
    while start + head.size <= len(records):
        length, wall_time = head.unpack_from(records, start)
        if b"train/samples_per_second" in records[start : start + 16 + length]:
            times.append(wall_time)
        start += 16 + length
    return times


def trainer_readings(folder: Path, window: int, samples_in_step: int) -> list[Reading]:
    training = [line for line in whole_lines(folder / "metrics.jsonl") if line["phase"] == "train"]
    if len(training) > 1 and not (folder / "tensorboard").exists():
        sys.exit("error: --set must leave TensorBoard on, since its files have the times")
    readings: list[Reading] = []
    steps = 0
    total = 0.0
    for line, wall_time in zip(training, times_of_training_lines(folder), strict=False):
        if line["samples"] != line["step"] * samples_in_step:
            sys.exit("error: --set must leave the batch size alone")
        # An epoch's end writes a line too, in the middle of a window.
        total += line["loss"] * (line["step"] - steps)
        steps = line["step"]
        if steps > (len(readings) + 1) * window:
            sys.exit("error: --set must leave log_interval alone; use --window")
        if steps % window == 0:
            readings.append(Reading(wall_time, total / window))
            total = 0
    return readings
