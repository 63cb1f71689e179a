"""Times a config at several world sizes, and projects its throughput up to 1,024 ranks."""

import argparse
import json
import os
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

from benchmark.arguments import positive

from scaling import report
from scaling.study import Network, points
from scaling.timing import Launcher, Timing


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench --scaling", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("binary", help=argparse.SUPPRESS)
    add("--scaling", action="store_true", help=argparse.SUPPRESS)
    add("-C", dest="config", default="hello", help="a config or a recipe (default: hello)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="for trainer's config")
    add("-d", dest="backend", help="the backend, as for trainer")
    add("--device", choices=["cpu", "cuda"], help="by default, as the config says")
    add("--precision", choices=["fp32", "bf16", "fp16"], help="by default, as the config says")
    add("--world-sizes", type=positive, nargs="+", metavar="N", help="default: 1, 2, 4 and so on")
    add("--kinds", nargs="+", choices=report.TITLES, default=list(report.TITLES))
    add("--steps", type=positive, help="the steps that each run times (default: 100)")
    add(
        "--rounds", type=positive, help="runs of each size, of which the median counts (default: 3)"
    )
    add("--quick", action="store_true", help="one round of 10 steps")
    add("--slurm", action="store_true", help="start each run with srun")
    add("--srun-args", metavar="'ARGS'", help="for srun, as in --srun-args='--gpus-per-task=1'")
    add("--json", action="store_true", help="print JSON, and not tables")
    add("--chart", type=Path, default=Path("scaling.svg"), help="default: scaling.svg; or a .png")
    options = parser.parse_args()
    options.slurm = options.slurm or options.srun_args is not None
    if options.world_sizes is None:
        if options.slurm or options.device == "cuda":
            parser.error("with Slurm or GPUs, name the numbers of ranks, as in --world-sizes 1 2 4")
        powers = max(len(os.sched_getaffinity(0)), 2).bit_length()
        options.world_sizes = [2**power for power in range(powers)]
    options.world_sizes = sorted(set(options.world_sizes))
    if len(options.world_sizes) < 2:
        parser.error("--world-sizes needs at least two different numbers")
    if options.chart.suffix not in (".svg", ".png", ".pdf") or not options.chart.parent.is_dir():
        parser.error("--chart must end in .svg, .png or .pdf, and be in a folder that exists")
    return options


def make_launcher(options: argparse.Namespace) -> Launcher:
    meta = {"device": options.device, "precision": options.precision}
    settings = [f"meta.{key}={value}" for key, value in meta.items() if value] + options.set
    command = [options.binary, "-C", options.config, *(f"--set={each}" for each in settings)]
    cores, most = len(os.sched_getaffinity(0)), options.world_sizes[-1]
    if most > cores and not options.slurm:
        print(f"warning: {most} ranks share {cores} cores, which slows them", file=sys.stderr)
    return Launcher(
        command=command + ["-d", options.backend] * bool(options.backend),
        steps=options.steps or (10 if options.quick else 100),
        srun=shlex.split(options.srun_args or "") if options.slurm else None,
        threads=max(1, cores // most),
    )


def measure(options: argparse.Namespace) -> dict[str, list[Timing]]:
    """The smallest world size has the config's own batch, in both kinds of scaling."""
    launcher = make_launcher(options)
    sizes = options.world_sizes
    batch = launcher.time(sizes[0]).global_batch_size
    if "strong" in options.kinds and batch < sizes[-1]:
        sys.exit(f"error: {sizes[-1]} ranks cannot share a batch of {batch}; or use --kinds weak")
    plans = {
        kind: [(ranks, batch * ranks // sizes[0] if kind == "weak" else batch) for ranks in sizes]
        for kind in options.kinds
    }
    runs: dict[tuple[int, int], list[Timing]] = {run: [] for plan in plans.values() for run in plan}
    # The rounds go outside, so that a slow spell of the machine does not fall on one size alone.
    for _ in range(options.rounds or (1 if options.quick else 3)):
        for (ranks, samples), timings in runs.items():
            timings.append(launcher.time(ranks, samples))
            rate = f"{timings[-1].rate():,.1f} samples/s"
            print(f"world size {ranks}, global batch {samples}: {rate}", file=sys.stderr)
    medians = {run: sorted(each, key=Timing.rate)[len(each) // 2] for run, each in runs.items()}
    return {kind: [medians[run] for run in plan] for kind, plan in plans.items()}


def main() -> None:
    options = parse_options()
    timings = measure(options)
    everything = [timing for each in timings.values() for timing in each]
    network = Network.fit(everything[-1])
    studies = {kind: points(each, network, kind == "weak") for kind, each in timings.items()}
    notes = report.notes(everything, network)
    if options.json:
        figures = {kind: list(map(asdict, each)) for kind, each in studies.items()}
        print(json.dumps(figures | {"network": asdict(network), "notes": notes}, indent=2))
    else:
        for kind, each in studies.items():
            print(f"{report.TITLES[kind]}\n\n{report.table(each)}\n")
        print(*notes, f"The chart is {options.chart}.", sep="\n")
    report.draw(studies, options.chart)


if __name__ == "__main__":
    main()
