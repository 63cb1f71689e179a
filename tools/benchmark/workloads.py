"""The workloads. Each one's config for trainer is configs/<task>.toml."""

from dataclasses import dataclass

CONTEXT, WIDTH, LAYERS, HEADS, VOCABULARY = 256, 256, 4, 4, 256
RATE, CLIP_SAMPLES, N_FFT, HOP = 16000, 49152, 512, 256
BINS, LOOK_AHEAD, NEIGHBORS, FULL_BAND_UNITS, SUB_BAND_UNITS = 257, 2, 15, 512, 384
ROUGH_TOLERANCE = 3e-2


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
    ]
}
