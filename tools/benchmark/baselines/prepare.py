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
from benchmark.baselines.tasks import TASKS


def write_tokens(task: str) -> None:
    """By Zipf's law, as words are."""
    vocabulary, context = sizes.TOKEN_TASKS[task]
    weights = torch.arange(1, vocabulary + 1) ** -1.3
    tokens = torch.multinomial(weights, 1024 * context + 1, replacement=True)
    Path(f"{task}.bin").write_bytes(array.array("H", tokens.tolist()).tobytes())


def write_photos() -> None:
    """Noise at several scales, in files with the pixels and about the bytes of ImageNet's."""
    from torchvision.io import write_jpeg

    def noise(side: int) -> torch.Tensor:
        return torch.nn.functional.interpolate(
            torch.randn(1, 3, side, side), (750, 1000), mode="bilinear"
        )[0]

    scene = (128 + 40 * noise(16) + 25 * noise(100) + 20 * noise(600)).clamp(0, 255).byte()
    for number in range(16 * sizes.PHOTO_CLASSES):
        top, left = torch.randint(375, (2,)).tolist()
        folder = Path(f"photos/{number % sizes.PHOTO_CLASSES:02}")
        folder.mkdir(parents=True, exist_ok=True)
        write_jpeg(scene[:, top : top + 375, left : left + 500], folder / f"{number:04}.jpg", 92)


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


def write_data(task: str, fashion_mnist: Path) -> None:
    if task in sizes.TOKEN_TASKS:
        write_tokens(task)
    elif task == "resnet":
        write_photos()
    elif task == "fullsubnet":
        write_clips()
    else:
        for name in IDX_FILES:
            Path(name).write_bytes(gzip.decompress((fashion_mnist / f"{name}.gz").read_bytes()))


def main() -> None:
    for task in sys.argv[2:]:
        torch.manual_seed(0)
        write_data(task, Path(sys.argv[1]))
        torch.manual_seed(0)
        model = TASKS[task]()
        torch.save(model.weights_for_trainer(), f"{task}.pt")
        model.write_files()


if __name__ == "__main__":
    main()
