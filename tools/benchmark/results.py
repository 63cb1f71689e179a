"""A workload's measurements, brought down to the figures that are reported."""

import math
import statistics
from dataclasses import dataclass, field

from benchmark.race import Measurement
from benchmark.workloads import Workload

# Each column shows the fastest of its contenders.
COLUMNS = {
    "trainer": ["trainer"],
    "graphs": ["graphs"],
    "stock": ["stock"],
    "lightning": ["lightning"],
    "tuned": ["eager", "compiled"],
    "preloaded": ["preloaded-eager", "preloaded-compiled"],
}


@dataclass
class Result:
    workload: Workload
    window: int
    # trainer is in each of them.
    races: list[dict[str, Measurement]] = field(default_factory=list)
    starts: dict[str, float] = field(default_factory=dict)

    def runs(self, contender: str) -> list[Measurement]:
        return [race[contender] for race in self.races if contender in race]

    def ratios(self, contender: str) -> list[float]:
        """How many times as fast trainer was, in each race of the two."""
        return [
            race["trainer"].rate / race[contender].rate for race in self.races if contender in race
        ]

    def behind(self, column: str) -> str:
        """The contender that a column shows."""
        return min(
            filter(self.runs, COLUMNS[column]),
            key=lambda name: statistics.median(self.ratios(name)),
        )

    def columns(self) -> list[str]:
        return [column for column, names in COLUMNS.items() if any(map(self.runs, names))]

    def ratio(self, column: str) -> float:
        return statistics.median(self.ratios(self.behind(column)))

    def rate(self, column: str) -> float:
        """By way of the ratio, since the machine's speed differs from one race to the next."""
        return statistics.median(run.rate for run in self.runs("trainer")) / self.ratio(column)

    def peak_bytes(self, column: str) -> int:
        return max(run.peak_bytes for run in self.runs(self.behind(column)))

    def loss_difference(self) -> float:
        """The largest, as a share of trainer's loss.

        Training amplifies rounding, so the comparison ends with the first window that has an update
        behind it.
        """
        first = self.runs("trainer")[0].losses
        differences = [
            abs(run.losses[number] / first[number] - 1)
            for race in self.races
            for run in race.values()
            for number in range(2 if self.window == 1 else 1)
        ]
        return math.nan if any(map(math.isnan, differences)) else max(differences)
