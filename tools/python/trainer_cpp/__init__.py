"""trainer, a training framework for C++, for models that are written in Python.

import trainer_cpp

trainer_cpp.export(model, (example,), "net.pt2")
trainer_cpp.train("train.toml", "runs/net")
trainer_cpp.load_weights(model, "runs/net")
"""

# The `trainer` command starts through this package, so none of its modules imports torch early.
from trainer_cpp._export import export
from trainer_cpp._runs import TrainerError, load_weights, train

__all__ = ["TrainerError", "export", "load_weights", "train"]
