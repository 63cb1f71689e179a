"""What every baseline shares: its orders, its first weights, and the readings that it leaves."""

import json
import os
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, distributed, nn

from benchmark.baselines.tasks import TASKS
from benchmark.turns import end_with_parent
from benchmark.workloads import WORKLOADS, loader_workers


class Job:
    """One rank's part of a run that never ends. Its first argument is a Run, as JSON."""

    def __init__(self) -> None:
        end_with_parent()
        orders = json.loads(sys.argv[1])
        self.workload = WORKLOADS[orders["workload"]]
        self.contender: str = orders["contender"]
        self.window: int = orders["window"]
        self.workers = loader_workers(orders["device"]) if self.workload.decodes else 0
        self.bf16: bool = orders["precision"] == "bf16"
        self.rank = int(os.environ.get("RANK", "0"))
        self.device = torch.device("cpu")
        if orders["device"] == "cuda":
            self.device = torch.device("cuda", self.rank % torch.cuda.device_count())
            torch.cuda.set_device(self.device)
            torch.backends.cudnn.benchmark = True
        own_gpus = self.device.type == "cuda" and torch.cuda.device_count() >= self.workload.ranks
        self.backend = "nccl" if own_gpus else "gloo"
        torch.manual_seed(0)
        self.task = TASKS[self.workload.task]().to(self.device)
        self.losses: list[Tensor] = []

    def distribute(self) -> nn.Module:
        if self.workload.ranks == 1:
            return self.task
        distributed.init_process_group(self.backend)
        return nn.parallel.DistributedDataParallel(
            self.task, gradient_as_bucket_view=self.contender != "stock"
        )

    def adam(self, *, fused: bool | None = None) -> torch.optim.Adam:
        trained = [parameter for parameter in self.task.parameters() if parameter.requires_grad]
        return torch.optim.Adam(trained, self.task.learning_rate, fused=fused)

    def step(self, model: nn.Module, optimizer: torch.optim.Optimizer, *batch: Tensor) -> None:
        optimizer.zero_grad()
        if self.bf16:
            with torch.autocast(self.device.type, torch.bfloat16):
                loss = model(*batch)
        else:
            loss = model(*batch)
        loss.backward()
        if self.task.largest_gradient_norm:
            nn.utils.clip_grad_norm_(model.parameters(), self.task.largest_gradient_norm)
        optimizer.step()
        self.record(loss)

    def record(self, loss: Tensor) -> None:
        """Waits for the device and the other ranks only at the end of a window."""
        self.losses.append(loss.detach())
        if len(self.losses) < self.window:
            return
        mean = torch.stack(self.losses).float().mean() / self.workload.ranks
        self.losses.clear()
        if self.workload.ranks > 1:
            distributed.all_reduce(mean)
        if self.rank == 0:
            with Path("runs", self.contender, "readings.jsonl").open("a") as readings:
                print(json.dumps({"loss": mean.item(), "time": time.time()}), file=readings)
