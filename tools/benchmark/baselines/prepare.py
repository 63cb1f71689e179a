"""prepare FASHION_MNIST TASK...: writes what all contenders share, the data and first weights."""

import gzip
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch

from benchmark import workloads as sizes
from benchmark.baselines.data import IDX_FILES
from benchmark.baselines.models import TASKS


def write_tokens(random: np.random.Generator) -> None:
    tokens = random.zipf(1.3, 1024 * sizes.CONTEXT + 1) % sizes.VOCABULARY
    tokens.astype(np.uint16).tofile("tokens.bin")


def write_clips(random: np.random.Generator) -> None:
    seconds = np.arange(sizes.CLIP_SAMPLES) / sizes.RATE
    for number in range(32):
        pitch = random.uniform(100, 300)
        clean = sum(np.sin(2 * np.pi * pitch * n * seconds) / n for n in range(1, 20))
        clean = 0.1 * clean * np.sin(2 * np.pi * random.uniform(1, 3) * seconds) ** 2
        noisy = clean + random.normal(0, 0.03, len(seconds))
        for part, samples in {"clean": clean, "noisy": noisy}.items():
            Path("clips", part).mkdir(parents=True, exist_ok=True)
            soundfile.write(f"clips/{part}/{number:02}.wav", samples, sizes.RATE)


def main() -> None:
    for name in IDX_FILES:
        Path(name).write_bytes(gzip.decompress(Path(sys.argv[1], f"{name}.gz").read_bytes()))
    write_tokens(np.random.default_rng(0))
    write_clips(np.random.default_rng(0))
    for task in sys.argv[2:]:
        torch.manual_seed(0)
        torch.save(TASKS[task]().weights_for_trainer(), f"{task}.pt")


if __name__ == "__main__":
    main()
