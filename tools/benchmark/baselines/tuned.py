"""PyTorch at its best: batches in memory, channels-last, fused Adam, and eager or compiled."""

import ctypes
import itertools
import sys
from collections.abc import Iterator, Sequence

import torch

from benchmark.baselines.data import in_memory, samples
from benchmark.baselines.job import Job
from benchmark.baselines.stock import endless_batches


def batches(job: Job) -> Iterator[Sequence[torch.Tensor]]:
    if job.workload.decodes:
        return endless_batches(job, samples(job.workload.task, by_pillow=False))
    inputs, targets = (part.to(job.device) for part in in_memory(job.workload.task))
    size, ranks = job.workload.batch, job.workload.ranks
    starts = range(job.rank * size, len(inputs) // (size * ranks) * size * ranks, size * ranks)
    return itertools.cycle([(inputs[at : at + size], targets[at : at + size]) for at in starts])


def main() -> None:
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = True
    job = Job()
    if job.contender.startswith("preloaded"):
        ctypes.CDLL(sys.argv[2]).install_preload()
    for parameter in job.task.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.clone(memory_format=torch.channels_last)
        # Autocast would cast a frozen matrix again in each step.
        if job.bf16 and parameter.dim() == 2 and not parameter.requires_grad:
            parameter.data = parameter.data.bfloat16()
    model = job.distribute()
    if job.contender.endswith("compiled"):
        torch.nn.Module.compile(model)
    optimizer = job.adam(fused=True)
    for batch in batches(job):
        job.step(model, optimizer, *batch)


if __name__ == "__main__":
    main()
