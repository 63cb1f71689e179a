"""A training script as they are usually written: a DataLoader, and the default Adam."""

import itertools
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler

from benchmark.baselines.data import samples
from benchmark.baselines.job import Job


def make_loader(job: Job) -> DataLoader[Any]:
    dataset = samples(job.workload.task)
    return DataLoader(
        dataset,
        job.workload.batch,
        sampler=DistributedSampler(dataset, job.workload.ranks, job.rank, shuffle=False),
        drop_last=True,
        pin_memory=job.device.type == "cuda",
    )


def main() -> None:
    job = Job()
    model = job.distribute()
    optimizer = torch.optim.Adam(model.parameters())
    batches = itertools.chain.from_iterable(itertools.repeat(make_loader(job)))
    for batch in itertools.islice(batches, job.steps):
        job.step(model, optimizer, *(part.to(job.device, non_blocking=True) for part in batch))
    job.finish()


if __name__ == "__main__":
    main()
