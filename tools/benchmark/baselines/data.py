"""Each workload's data: sample by sample for a DataLoader, or whole in memory.

Only Images and Photos need more than torch, which may be all that a GPU machine has.
"""

import wave
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from benchmark.workloads import TOKEN_TASKS

IDX_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")
MEAN, DEVIATION = 0.2860, 0.3530
Pair = tuple[Tensor, Tensor]


def as_tensor(content: bytes, dtype: torch.dtype) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=dtype)


def fashion_mnist() -> Pair:
    images, labels = (as_tensor(Path(name).read_bytes(), torch.uint8) for name in IDX_FILES)
    return images[16:].reshape(-1, 28, 28), labels[8:]


def read_clip(file: Path) -> Tensor:
    with wave.open(str(file)) as clip:
        return as_tensor(clip.readframes(clip.getnframes()), torch.int16) / 32768


class Images(Dataset[tuple[Tensor, int]]):
    """The work of torchvision's FashionMNIST, with the usual two transforms."""

    def __init__(self) -> None:
        from PIL import Image
        from torchvision import transforms

        self.images, self.labels = (part.numpy() for part in fashion_mnist())
        self.transform = transforms.Compose(
            [Image.fromarray, transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(self.images[index]), int(self.labels[index])


class Tokens(Dataset[Pair]):
    def __init__(self, task: str) -> None:
        self.tokens = as_tensor(Path(f"{task}.bin").read_bytes(), torch.int16)
        _, self.context = TOKEN_TASKS[task]

    def __len__(self) -> int:
        return (len(self.tokens) - 1) // self.context

    def __getitem__(self, index: int) -> Pair:
        tokens = self.tokens[index * self.context : (index + 1) * self.context + 1].long()
        return tokens[:-1], tokens[1:]


class Clips(Dataset[Pair]):
    def __init__(self) -> None:
        self.names = sorted(file.name for file in Path("clips/noisy").iterdir())

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Pair:
        noisy, clean = (
            read_clip(Path("clips", part, self.names[index])) for part in ("noisy", "clean")
        )
        return noisy, clean


def samples(task: str, *, by_pillow: bool = True) -> Any:
    if task == "resnet":
        from benchmark.baselines.photos import Photos

        return Photos(by_pillow=by_pillow)
    return Tokens(task) if task in TOKEN_TASKS else Clips() if task == "fullsubnet" else Images()


def in_memory(task: str) -> Pair:
    if task in ("mlp", "cnn"):
        images, labels = fashion_mnist()
        pixels = images.unsqueeze(1).float().div_(255).sub_(MEAN).div_(DEVIATION)
        return pixels, labels.long()
    dataset = samples(task)
    inputs, targets = torch.utils.data.default_collate([dataset[at] for at in range(len(dataset))])
    return inputs, targets
