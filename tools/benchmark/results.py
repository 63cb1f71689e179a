"""A workload's measurements, brought down to the figures that are reported."""

import math
import statistics
from dataclasses import dataclass, field

from benchmark.contenders import Measurement
from benchmark.workloads import Workload


@dataclass
class Result:
    workload: Workload
    window: int
    runs: dict[str, list[Measurement]] = field(default_factory=dict)
    starts: dict[str, list[float]] = field(default_factory=dict)

    def behind(self, column: str) -> str:
        """The contender that a column shows."""
        if column != "tuned":
            return column
        return max((name for name in ("eager", "compiled") if name in self.runs), key=self.rate)

    def columns(self) -> list[str]:
        shown = [name for name in ("trainer", "graphs", "stock", "lightning") if name in self.runs]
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
        """The largest, as a share of the first contender's loss.

        Training amplifies rounding, so the comparison ends with the first window that has an update
        behind it.
        """
        first, *others = (run.losses for runs in self.runs.values() for run in runs)
        differences = [
            abs(other[number] / first[number] - 1)
            for other in others
            for number in range(2 if self.window == 1 else 1)
        ]
        return math.nan if any(map(math.isnan, differences)) else max(differences, default=0)
