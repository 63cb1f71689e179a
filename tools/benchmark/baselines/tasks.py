"""Each workload's model, by the name of its task."""

from benchmark.baselines.library_models import Llama, Lora, ResNet
from benchmark.baselines.models import Cnn, FullSubNet, Gpt, Mlp, Task

TASKS: dict[str, type[Task]] = {
    "mlp": Mlp,
    "cnn": Cnn,
    "gpt": Gpt,
    "fullsubnet": FullSubNet,
    "resnet": ResNet,
    "llama": Llama,
    "lora": Lora,
}
