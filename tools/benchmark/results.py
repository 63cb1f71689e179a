"""A workload's measurements, brought down to the figures that are reported."""

import statistics
from dataclasses import dataclass, field

from benchmark.contenders import Measurement
from benchmark.workloads import Workload

# Rounding differs between the contenders, and training amplifies it, so only the first two windows
# are compared. One wrong rate, layer or batch moves them by far more.
COMPARED_WINDOWS = 2
LOSS_TOLERANCE = {"fp32": 5e-3, "bf16": 3e-2}


@dataclass
class Result:
    workload: Workload
    runs: dict[str, list[Measurement]] = field(default_factory=dict)
    starts: dict[str, list[float]] = field(default_factory=dict)

    def behind(self, column: str) -> str:
        """The contender that a column shows."""
        if column != "tuned":
            return column
        return max((name for name in ("eager", "compiled") if name in self.runs), key=self.rate)

    def columns(self) -> list[str]:
        shown = [name for name in ("trainer", "stock", "lightning") if name in self.runs]
        return shown + ["tuned"] * ("eager" in self.runs or "compiled" in self.runs)

    def rates(self, column: str) -> list[float]:
        return [rate for run in self.runs[self.behind(column)] for rate in run.rates]

    def rate(self, column: str) -> float:
        return statistics.median(self.rates(column))

    def spread(self, column: str) -> float:
        """Half of the distance between the quartiles, over the median."""
        if len(self.rates(column)) < 2:
            return 0
        low, middle, high = statistics.quantiles(self.rates(column), method="inclusive")
        return (high - low) / 2 / middle

    def peak_bytes(self, column: str) -> int:
        return max(run.peak_bytes for run in self.runs[self.behind(column)])

    def loss_difference(self) -> float:
        """The largest, as a share of the first contender's loss."""
        first, *others = (run.losses for runs in self.runs.values() for run in runs)
        differences = [
            abs(other[window] / first[window] - 1)
            for other in others
            for window in range(COMPARED_WINDOWS)
        ]
        # max() would pass over a NaN.
        return max(differences, default=0) + 0 * sum(differences)
