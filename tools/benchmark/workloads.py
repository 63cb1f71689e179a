"""The workloads. Each one's config for trainer is configs/<task>.toml."""

import os
from dataclasses import dataclass

CONTEXT, WIDTH, LAYERS, HEADS, VOCABULARY = 256, 256, 4, 4, 256
RATE, CLIP_SAMPLES, N_FFT, HOP = 16000, 49152, 512, 256
BINS, LOOK_AHEAD, NEIGHBORS, FULL_BAND_UNITS, SUB_BAND_UNITS = 257, 2, 15, 512, 384
PHOTO_CLASSES, CROP_SIDE, LORA_RANK = 64, 224, 8
ROUGH_TOLERANCE = 3e-2
# More steps than any contender takes before the benchmark ends it.
ENDLESS = 10**9


def loader_workers(device: str) -> int:
    """For data that has to be decoded. On a CPU, workers take cores from the model."""
    cores = len(os.sched_getaffinity(0))
    return min(8, cores - 1) if device == "cuda" else cores // 4


@dataclass(frozen=True)
class Decoder:
    vocabulary: int
    context: int
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int

    def linear_products(self) -> float:
        """The multiply-adds of a sample's forward pass through a Llama's linear layers."""
        block = 2 * self.width * (1 + self.kv_heads / self.heads) + 3 * self.hidden
        return self.context * self.width * (self.layers * block + self.vocabulary)

    def attention_products(self) -> float:
        return self.layers * self.context**2 * self.width


SMALL_LLAMA = Decoder(4096, context=256, layers=4, width=256, hidden=704, heads=4, kv_heads=2)
# SmolLM2-135M, with a third of its layers and of its vocabulary.
TUNED_LLAMA = Decoder(16384, context=512, layers=10, width=576, hidden=1536, heads=9, kv_heads=3)
# The vocabulary and the context of each task that reads tokens.
TOKEN_TASKS = {
    "gpt": (VOCABULARY, CONTEXT),
    "llama": (SMALL_LLAMA.vocabulary, SMALL_LLAMA.context),
    "lora": (TUNED_LLAMA.vocabulary, TUNED_LLAMA.context),
}


@dataclass(frozen=True)
class Workload:
    name: str
    task: str
    batch: int  # for each rank
    window: int  # steps between two readings of the clock and the loss
    flops: float  # in the matrix products of one sample's forward and backward passes
    ranks: int = 1
    # Relative. Where rounding tips a ReLU or a pooling the other way, runs part quickly.
    loss_tolerance: float = 5e-3
    decodes: bool = False  # whether each sample is a file to decode


def training_flops(first_layer: float, other_layers: float) -> float:
    """From the forward pass's multiply-adds. The first layer's input needs no gradient."""
    return 2 * (2 * first_layer + 3 * other_layers)


def lstm_products(inputs: int, units: int, outputs: int) -> int:
    return 4 * units * (inputs + 3 * units) + units * outputs


MLP_FLOPS = training_flops(784 * 256, 256 * 10)
CNN_FLOPS = training_flops(28 * 28 * 9 * 32, 14 * 14 * 9 * 32 * 64 + 7 * 7 * 64 * 128 + 128 * 10)
# Attention is causal, so only half of its scores count.
GPT_FLOPS = training_flops(
    0, CONTEXT * (LAYERS * (12 * WIDTH + CONTEXT) * WIDTH + WIDTH * VOCABULARY)
)
FULLSUBNET_FLOPS = training_flops(
    0,
    (CLIP_SAMPLES // HOP + 1 + LOOK_AHEAD)
    * (
        lstm_products(BINS, FULL_BAND_UNITS, BINS)
        + BINS // 2 * lstm_products(2 * NEIGHBORS + 2, SUB_BAND_UNITS, 2)
    ),
)
# Thirteen 3 x 3 convolutions are as much work as the first stage's. Three have a stride, and so
# half of that, and their shortcuts an eighteenth.
RESNET_FLOPS = training_flops(112**2 * 49 * 3 * 64, (13 + 3 / 2 + 3 / 18) * 56**2 * 9 * 64**2)
LLAMA_FLOPS = training_flops(0, SMALL_LLAMA.linear_products() + SMALL_LLAMA.attention_products())
# A frozen layer's weight needs no gradient, which saves what a first layer's input does.
LORA_FLOPS = training_flops(TUNED_LLAMA.linear_products(), TUNED_LLAMA.attention_products())

WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("mlp", "mlp", batch=64, window=200, flops=MLP_FLOPS),
        Workload("cnn", "cnn", batch=128, window=15, flops=CNN_FLOPS),
        Workload("gpt", "gpt", batch=16, window=2, flops=GPT_FLOPS, loss_tolerance=2e-4),
        Workload(
            "fullsubnet",
            "fullsubnet",
            batch=4,
            window=1,
            flops=FULLSUBNET_FLOPS,
            loss_tolerance=2e-4,
        ),
        Workload("mlp-2-ranks", "mlp", batch=64, window=150, flops=MLP_FLOPS, ranks=2),
        Workload("resnet-jpeg", "resnet", batch=16, window=1, flops=RESNET_FLOPS, decodes=True),
        Workload(
            "llama-imported", "llama", batch=8, window=2, flops=LLAMA_FLOPS, loss_tolerance=2e-4
        ),
        Workload("lora", "lora", batch=2, window=1, flops=LORA_FLOPS, loss_tolerance=2e-4),
    ]
}
