"""feeds.py TASK ARGUMENT...: writes the files of the data benchmark, and reads them in Python."""

import io
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

RANDOM = np.random.default_rng(0)
BATCH = 256


def write_table(file: str, rows: str) -> None:
    import pandas

    columns: dict[str, Any] = {
        f"x{number}": RANDOM.normal(size=int(rows)).round(5) for number in range(18)
    }
    columns["city"] = RANDOM.choice(["Bern", "Oslo", "Rome"], int(rows))
    columns["label"] = RANDOM.integers(0, 2, int(rows))
    pandas.DataFrame(columns).to_csv(file, index=False)


def write_arrays(stem: str, rows: str) -> None:
    """Each row takes 1 KiB."""
    values = np.lib.format.open_memmap(f"{stem}-x.npy", "w+", "f4", (int(rows), 256))
    for start in range(0, len(values), 65536):
        part = values[start : start + 65536]
        part[:] = RANDOM.random(part.shape, dtype=np.float32)
    np.save(f"{stem}-y.npy", RANDOM.integers(0, 10, int(rows)))


def write_shards(kind: str, samples: str) -> None:
    import webdataset
    from PIL import Image

    with webdataset.ShardWriter(f"{kind}-%02d.tar", int(samples) // 8, verbose=0) as writer:
        for index in range(int(samples)):
            content: Any = RANDOM.random(256, dtype=np.float32)
            if kind == "jpg":
                content = io.BytesIO()
                small = Image.fromarray(RANDOM.integers(0, 256, (8, 8, 3), dtype="u1"))
                small.resize((64, 64)).save(content, "JPEG")
                content = content.getvalue()
            writer.write({"__key__": str(index), kind: content, "cls": index % 10})


def read_table(file: str) -> None:
    import pandas

    started = time.perf_counter()
    pandas.read_csv(file)
    print(time.perf_counter() - started)


def print_rate(batches: Iterable[Any]) -> None:
    """From the first batch on, so that starting the workers does not count."""
    remaining = iter(batches)
    next(remaining)
    started = time.perf_counter()
    samples = sum(len(targets) for _, targets in remaining)
    print(samples / (time.perf_counter() - started))


def load_arrays(stem: str, workers: str) -> None:
    import torch

    class Rows(torch.utils.data.Dataset[tuple[torch.Tensor, int]]):
        inputs = np.load(f"{stem}-x.npy", mmap_mode="r").view(np.ndarray)
        targets = np.load(f"{stem}-y.npy")

        def __len__(self) -> int:
            return len(self.targets)

        def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
            return torch.from_numpy(self.inputs[index].copy()), int(self.targets[index])

    print_rate(torch.utils.data.DataLoader(Rows(), BATCH, shuffle=True, num_workers=int(workers)))


def load_shards(kind: str, workers: str) -> None:
    import torch
    import webdataset

    files = sorted(map(str, Path().glob(f"{kind}-*.tar")))
    samples = webdataset.WebDataset(files, shardshuffle=len(files)).shuffle(1000)
    batches = samples.decode("torchrgb").to_tuple(kind, "cls").batched(BATCH)
    print_rate(torch.utils.data.DataLoader(batches, batch_size=None, num_workers=int(workers)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
