"""The workloads whose models come from torchvision and transformers, as most people's do."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmark import workloads as sizes
from benchmark.baselines.models import Task


class LibraryTask(Task):
    net: Any

    def weights_for_trainer(self) -> dict[str, Tensor]:
        return dict(self.net.state_dict())


class ResNet(LibraryTask):
    learning_rate = 1e-4

    def __init__(self) -> None:
        from torchvision.models import resnet18

        super().__init__()
        self.net = resnet18(num_classes=sizes.PHOTO_CLASSES)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.net(images), labels)


class Llama(LibraryTask):
    shape = sizes.SMALL_LLAMA

    def __init__(self) -> None:
        import transformers

        super().__init__()
        config = transformers.AutoConfig.for_model(
            "llama",
            vocab_size=self.shape.vocabulary,
            hidden_size=self.shape.width,
            intermediate_size=self.shape.hidden,
            num_hidden_layers=self.shape.layers,
            num_attention_heads=self.shape.heads,
            num_key_value_heads=self.shape.kv_heads,
            tie_word_embeddings=True,
            use_cache=False,
        )
        self.net = transformers.AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.net(tokens).logits.flatten(0, 1), targets.flatten())

    def write_files(self) -> None:
        import trainer_cpp

        trainer_cpp.export(self.net, torch.zeros(2, 8, dtype=torch.long), "llama.pt2", check=False)


class Adapted(nn.Module):
    """What PEFT's layer computes with its defaults, without its bookkeeping."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = layer.weight
        self.lora_A = nn.Linear(layer.in_features, sizes.LORA_RANK, bias=False)
        self.lora_B = nn.Linear(sizes.LORA_RANK, layer.out_features, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, values: Tensor) -> Tensor:
        return torch.add(functional.linear(values, self.weight), self.lora_B(self.lora_A(values)))


class Lora(Llama):
    shape = sizes.TUNED_LLAMA

    def __init__(self) -> None:
        super().__init__()
        # As in published models, bf16 holds the frozen weights exactly.
        self.net.requires_grad_(False)
        for weight in self.net.parameters():
            weight.copy_(weight.bfloat16())
        for layer in self.net.model.layers:
            for name in ("q_proj", "v_proj"):
                setattr(layer.self_attn, name, Adapted(getattr(layer.self_attn, name)))

    def write_files(self) -> None:
        frozen = {n: w.bfloat16() for n, w in self.net.named_parameters() if not w.requires_grad}
        self.net.save_pretrained("base", state_dict=frozen)
