"""From the timings of several world sizes to efficiencies, and to a projection beyond them."""

import math
import statistics
from dataclasses import dataclass
from typing import Self

from scaling.timing import Timing

MOST_RANKS = 1024


@dataclass(frozen=True)
class Network:
    """An all-reduce takes a latency for each of its rounds, and sends nearly twice its bytes."""

    latency_seconds: float
    bytes_per_second: float
    is_ring: bool

    @classmethod
    def fit(cls, timing: Timing) -> Self:
        # Gloo passes its pieces around a ring, and would take the place of shm across machines.
        is_ring = timing.backend in ("gloo", "shm")
        smallest, largest = min(timing.all_reduce), max(timing.all_reduce)
        latency = timing.all_reduce[smallest]
        sending = max(timing.all_reduce[largest] - latency, 1e-9)
        ranks = timing.world_size
        return cls(latency / rounds(ranks, is_ring), sent(ranks, largest) / sending, is_ring)

    def seconds(self, ranks: int, size: int) -> float:
        waiting = rounds(ranks, self.is_ring) * self.latency_seconds
        return waiting + sent(ranks, size) / self.bytes_per_second


def rounds(ranks: int, is_ring: bool) -> int:
    return 2 * (ranks - 1 if is_ring else math.ceil(math.log2(ranks)))


def sent(ranks: int, size: int) -> float:
    return 2 * size * (ranks - 1) / ranks


@dataclass(frozen=True)
class Point:
    ranks: int
    global_batch_size: int
    samples_per_second: float
    # The rate of one rank, as a share of its rate at the smallest world size.
    efficiency: float
    communication_share: float
    is_projected: bool


def computation_at(timings: list[Timing], samples: float) -> float:
    """A rank's time for so many samples: a fixed part, and a part for each sample."""
    shares = [timing.samples_per_step / timing.world_size for timing in timings]
    if max(shares) - min(shares) < 1:
        return timings[-1].computation()
    each = statistics.linear_regression(shares, [one.computation() for one in timings]).slope
    # Noise can make either part negative. What is left goes through the largest world size.
    each = min(max(each, 0), timings[-1].computation() / shares[-1])
    return timings[-1].computation() - each * (shares[-1] - samples)


def points(timings: list[Timing], network: Network, is_weak: bool) -> list[Point]:
    """`timings` go by world size. The projection doubles the ranks while each has a sample."""
    first, last = timings[0], timings[-1]

    def point(ranks: int, batch: int, rate: float, share: float, is_projected: bool) -> Point:
        efficiency = rate / ranks / (first.rate() / first.world_size)
        return Point(ranks, batch, rate, efficiency, share, is_projected)

    found = [
        point(
            timing.world_size,
            timing.global_batch_size,
            timing.rate(),
            timing.communication() / timing.step_seconds,
            False,
        )
        for timing in timings
    ]
    for ranks in (2**power for power in range(MOST_RANKS.bit_length())):
        growth = ranks / last.world_size if is_weak else 1
        batch, samples = round(last.global_batch_size * growth), last.samples_per_step * growth
        if last.world_size < ranks <= batch:
            # What was measured stays, with any overlap. Only the growth comes from the model.
            added = [
                network.seconds(size, last.gradient_bytes) for size in (ranks, last.world_size)
            ]
            communication = last.communication() + added[0] - added[1]
            step = computation_at(timings, samples / ranks) + communication
            found.append(point(ranks, batch, samples / step, communication / step, True))
    return found
