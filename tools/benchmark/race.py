"""Times several contenders side by side."""

import contextlib
import itertools
import statistics
import sys
from dataclasses import dataclass

from benchmark.contenders import Bench, Run
from benchmark.turns import Program

# Long enough that refilling the caches takes about 1% of it.
TURN_SECONDS = 0.25
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Measurement:
    rate: float  # samples a second, in the median window after the first
    losses: list[float]  # the mean of each window
    seconds_to_first_reading: float
    peak_bytes: int  # of the largest process


def run_until(bench: Bench, run: Run, program: Program, readings: int, poll: float) -> None:
    while len(bench.readings(run)) < readings:
        program.wait(poll)
    program.pause()


def measurement(bench: Bench, run: Run, program: Program) -> Measurement:
    printed = program.printed()
    if run.contender == "graphs" and ("was captured" not in printed or "without a" in printed):
        print(f"{printed}warning: {run.workload} did not run as a graph", file=sys.stderr)
    readings = bench.readings(run)
    times = [program.clock(reading.time) for reading in readings]
    seconds = statistics.median(end - start for start, end in itertools.pairwise(times))
    return Measurement(
        rate=run.window * run.samples_in_step() / seconds,
        losses=[reading.loss for reading in readings],
        seconds_to_first_reading=times[0],
        peak_bytes=program.peak_bytes(),
    )


def race(bench: Bench, runs: list[Run], windows: int, seconds: float) -> dict[str, Measurement]:
    """After a window of warm-up, each runs for at least this many windows and seconds."""
    with contextlib.ExitStack() as stack:
        programs: dict[Run, Program] = {}
        for run in runs:
            program = programs[run] = stack.enter_context(bench.start(run))
            # A GPU would go on with its queue in another's turn, so there each has a single turn.
            if run.device == "cuda":
                run_until(bench, run, program, 1 + windows, TURN_SECONDS)
                seconds = 0
            else:
                run_until(bench, run, program, 1, POLL_SECONDS)
        while seconds > 0 or any(len(bench.readings(run)) <= windows for run in runs):
            for program in programs.values():
                program.resume()
                program.wait(TURN_SECONDS)
                program.pause()
            seconds -= TURN_SECONDS
        return {run.contender: measurement(bench, run, programs[run]) for run in runs}


def seconds_to_first_reading(bench: Bench, run: Run) -> float:
    with bench.start(run) as program:
        run_until(bench, run, program, 1, POLL_SECONDS)
        return program.clock(bench.readings(run)[0].time)
