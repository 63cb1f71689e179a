"""prepare FASHION_MNIST TASK...: writes what all contenders share, the data and first weights."""

import array
import gzip
import math
import sys
import wave
from pathlib import Path

import torch

from benchmark import workloads as sizes
from benchmark.baselines.data import IDX_FILES
from benchmark.baselines.models import TASKS


def write_tokens() -> None:
    """By Zipf's law, as words are."""
    weights = torch.arange(1, sizes.VOCABULARY + 1) ** -1.3
    tokens = torch.multinomial(weights, 1024 * sizes.CONTEXT + 1, replacement=True)
    Path("tokens.bin").write_bytes(array.array("H", tokens.tolist()).tobytes())


def write_clips() -> None:
    turns = 2 * math.pi * torch.arange(sizes.CLIP_SAMPLES, dtype=torch.double) / sizes.RATE
    harmonics = torch.arange(1, 20).unsqueeze(1)
    for number in range(32):
        pitch, swell = 100 + 200 * torch.rand(()), 1 + 2 * torch.rand(())
        clean = ((pitch * harmonics * turns).sin() / harmonics).sum(0)
        clean *= 0.1 * (swell * turns).sin() ** 2
        noisy = clean + 0.03 * torch.randn_like(clean)
        for part, samples in {"clean": clean, "noisy": noisy}.items():
            Path("clips", part).mkdir(parents=True, exist_ok=True)
            with wave.open(f"clips/{part}/{number:02}.wav", "wb") as clip:
                clip.setparams((1, 2, sizes.RATE, 0, "NONE", ""))
                clip.writeframes(array.array("h", (32767 * samples).short().tolist()).tobytes())


def main() -> None:
    for name in IDX_FILES:
        Path(name).write_bytes(gzip.decompress(Path(sys.argv[1], f"{name}.gz").read_bytes()))
    torch.manual_seed(0)
    write_tokens()
    write_clips()
    for task in sys.argv[2:]:
        torch.manual_seed(0)
        torch.save(TASKS[task]().weights_for_trainer(), f"{task}.pt")


if __name__ == "__main__":
    main()
