"""peak DEVICE PRECISION: prints the FLOP/s of the fastest large matrix product, by any library."""

import sys
import time
from collections.abc import Callable

import torch


def fastest(product: Callable[[], object], device: str) -> float:
    times: list[float] = []
    while sum(times) < 1 or len(times) < 3:
        start = time.perf_counter()
        product()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    device, precision = sys.argv[1:]
    side = 8192 if device == "cuda" else 1024
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    left, right, result = torch.randn(3, side, side, device=device, dtype=dtype)
    seconds = fastest(lambda: torch.mm(left, right, out=result), device)
    if device == "cpu" and precision == "fp32":
        # In fp32, torch.mm is MKL's. This is oneDNN's.
        rows, weight = left.to_mkldnn(), right.to_mkldnn()
        seconds = min(seconds, fastest(lambda: torch.ops.aten.mkldnn_linear(rows, weight), device))
    print(2 * side**3 / seconds)


if __name__ == "__main__":
    main()
