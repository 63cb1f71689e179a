"""A folder of JPEG files, with the very crops and flips that vision.ImageFolder draws."""

from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset
from torchvision.io import decode_jpeg, read_file
from torchvision.transforms.v2 import functional

from benchmark.workloads import CROP_SIDE

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
MIN_CROP_AREA = 0.08


class Random:
    """trainer::Random, which is SplitMix64."""

    def __init__(self, *keys: int) -> None:
        self.state = 0
        for key in keys:
            self.state ^= key
            self.state = self.bits()

    def bits(self) -> int:
        mixed = self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
        return mixed ^ mixed >> 31

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * (self.bits() >> 11) / 2**53


def random_crop(height: int, width: int, random: Random) -> tuple[int, int, int, int]:
    """Its top, left, height and width."""
    for _ in range(10):
        area = height * width * random.uniform(MIN_CROP_AREA, 1)
        aspect = (4 / 3) ** random.uniform(-1, 1)
        rows, columns = round((area / aspect) ** 0.5), round((area * aspect) ** 0.5)
        if rows <= height and columns <= width:
            top = random.bits() % (height - rows + 1)
            return top, random.bits() % (width - columns + 1), rows, columns
    side = min(height, width)
    return round((height - side) / 2), round((width - side) / 2), side, side


class Photos(Dataset[tuple[Tensor, int]]):
    """Pillow is the usual decoder, and torchvision's own the faster one."""

    def __init__(self, *, by_pillow: bool) -> None:
        self.by_pillow = by_pillow
        self.files = sorted(Path("photos").glob("*/*.jpg"))

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        file = self.files[index]
        image = Image.open(file).convert("RGB") if self.by_pillow else decode_jpeg(read_file(file))
        # The seed, the stream of training samples, the first epoch, and the sample.
        random = Random(0, 1, 0, index)
        height, width = functional.get_size(image)
        crop = random_crop(height, width, random)
        image = functional.resized_crop(image, *crop, size=[CROP_SIDE, CROP_SIDE])
        if random.uniform(0, 1) < 0.5:
            image = functional.horizontal_flip(image)
        pixels = functional.to_dtype(functional.to_image(image), torch.float32, scale=True)
        return functional.normalize(pixels, MEAN, DEVIATION, inplace=True), int(file.parent.name)
