"""peak DEVICE PRECISION: prints the FLOP/s of the fastest matrix product, by any library."""

import sys
import time
from collections.abc import Callable

import torch


def fastest(product: Callable[[], object], device: str) -> float:
    times: list[float] = []
    while sum(times) < 0.3 or len(times) < 3:
        start = time.perf_counter()
        product()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def best_rate(side: int, depth: int, device: str, dtype: torch.dtype) -> float:
    left, right = torch.randn(2, side, depth, device=device, dtype=dtype)
    seconds = fastest(lambda: torch.mm(left, right.t()), device)
    if device == "cpu" and dtype == torch.float32:
        # In fp32, torch.mm is MKL's. This is oneDNN's, with its weight packed beforehand.
        onednn = torch.ops.mkldnn
        packed = onednn._reorder_linear_weight(right, side)
        linear = onednn._linear_pointwise
        seconds = min(seconds, fastest(lambda: linear(left, packed, None, "none", [], ""), device))
    return 2 * side * side * depth / seconds


def main() -> None:
    device, precision = sys.argv[1:]
    # Where a device lacks bf16, its fastest way to multiply that is in fp32.
    dtypes = [torch.float32, torch.bfloat16] if precision == "bf16" else [torch.float32]
    # The shape that fills the cores and still fits their caches depends on the machine.
    shapes = [(8192, 8192)] if device == "cuda" else [(480, 256), (960, 384), (1920, 384)]
    print(max(best_rate(*shape, device, dtype) for shape in shapes for dtype in dtypes))


if __name__ == "__main__":
    main()
