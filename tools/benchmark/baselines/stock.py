"""A training script as they are usually written: a DataLoader, and the default Adam."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from benchmark.baselines.data import samples
from benchmark.baselines.job import Job


def make_loader(job: Job, dataset: Dataset[Any]) -> DataLoader[Any]:
    return DataLoader(
        dataset,
        job.workload.batch,
        sampler=DistributedSampler(dataset, job.workload.ranks, job.rank, shuffle=False),
        drop_last=True,
        num_workers=job.workers,
        persistent_workers=job.workers > 0,
        pin_memory=job.device.type == "cuda",
    )


def endless_batches(job: Job, dataset: Dataset[Any]) -> Iterator[list[torch.Tensor]]:
    loader = make_loader(job, dataset)
    while True:
        for batch in loader:
            yield [part.to(job.device, non_blocking=True) for part in batch]


def main() -> None:
    job = Job()
    model = job.distribute()
    optimizer = job.adam()
    for batch in endless_batches(job, samples(job.workload.task)):
        job.step(model, optimizer, *batch)


if __name__ == "__main__":
    main()
