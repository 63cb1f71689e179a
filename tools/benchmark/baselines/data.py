"""Each workload's data: sample by sample for a DataLoader, or whole in memory."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from benchmark.workloads import CONTEXT

IDX_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")
MEAN, DEVIATION = 0.2860, 0.3530
Pair = tuple[Tensor, Tensor]


def fashion_mnist() -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    images, labels = (np.fromfile(name, np.uint8) for name in IDX_FILES)
    return images[16:].reshape(-1, 28, 28), labels[8:]


class Images(Dataset[tuple[Tensor, int]]):
    """The work of torchvision's FashionMNIST, with the usual two transforms."""

    def __init__(self) -> None:
        from PIL import Image
        from torchvision import transforms

        self.images, self.labels = fashion_mnist()
        self.transform = transforms.Compose(
            [Image.fromarray, transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(self.images[index]), int(self.labels[index])


class Tokens(Dataset[Pair]):
    def __init__(self) -> None:
        self.tokens = np.memmap("tokens.bin", np.uint16, "r")

    def __len__(self) -> int:
        return (len(self.tokens) - 1) // CONTEXT

    def __getitem__(self, index: int) -> Pair:
        window = self.tokens[index * CONTEXT : (index + 1) * CONTEXT + 1]
        tokens = torch.from_numpy(window.astype(np.int64))
        return tokens[:-1], tokens[1:]


class Clips(Dataset[Pair]):
    def __init__(self) -> None:
        import soundfile

        self.read = soundfile.read
        self.names = sorted(file.name for file in Path("clips/noisy").iterdir())

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Pair:
        noisy, clean = (
            torch.from_numpy(self.read(Path("clips", part, self.names[index]), dtype="float32")[0])
            for part in ("noisy", "clean")
        )
        return noisy, clean


def samples(task: str) -> Images | Tokens | Clips:
    return Tokens() if task == "gpt" else Clips() if task == "fullsubnet" else Images()


def in_memory(task: str) -> Pair:
    if task in ("mlp", "cnn"):
        images, labels = fashion_mnist()
        pixels = torch.tensor(images).unsqueeze(1).float().div_(255).sub_(MEAN).div_(DEVIATION)
        return pixels, torch.tensor(labels).long()
    dataset = samples(task)
    inputs, targets = torch.utils.data.default_collate([dataset[at] for at in range(len(dataset))])
    return inputs, targets
