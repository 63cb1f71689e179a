"""PyTorch at its best: batches in memory, channels-last, fused Adam, and eager or compiled."""

import itertools

import torch

from benchmark.baselines.data import in_memory
from benchmark.baselines.job import Job


def main() -> None:
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = True
    job = Job()
    for parameter in job.task.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.clone(memory_format=torch.channels_last)
    model = job.distribute()
    if job.contender == "compiled":
        torch.nn.Module.compile(model)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    inputs, targets = (part.to(job.device) for part in in_memory(job.workload.task))
    size, ranks = job.workload.batch, job.workload.ranks
    starts = range(job.rank * size, len(inputs) // (size * ranks) * size * ranks, size * ranks)
    batches = [(inputs[start : start + size], targets[start : start + size]) for start in starts]
    for batch in itertools.islice(itertools.cycle(batches), job.steps):
        job.step(model, optimizer, *batch)
    job.finish()


if __name__ == "__main__":
    main()
