"""The stock baseline under Lightning, without its progress bar, logger and checkpoints."""

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from benchmark.baselines.data import samples
from benchmark.baselines.job import Job
from benchmark.baselines.stock import make_loader


class Module(lightning.LightningModule):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.task = job.task

    def training_step(self, batch: list[Tensor]) -> Tensor:
        loss: Tensor = self.task(*batch)
        self.loss = loss
        return loss

    def on_train_batch_end(self, outputs: object, batch: object, batch_idx: int) -> None:
        self.job.record(self.loss)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.job.adam()


def main() -> None:
    job = Job()
    ranks = job.workload.ranks
    lightning.Trainer(
        accelerator=job.device.type,
        devices=ranks,
        strategy=DDPStrategy(process_group_backend=job.backend) if ranks > 1 else "auto",
        precision="bf16-mixed" if job.bf16 else "32-true",
        max_epochs=-1,
        gradient_clip_val=job.task.largest_gradient_norm,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Module(job), make_loader(job, samples(job.workload.task)))


if __name__ == "__main__":
    main()
