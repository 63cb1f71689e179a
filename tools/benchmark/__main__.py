"""Runs each workload as trainer and as its PyTorch baselines, side by side, and compares them."""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmark import feeds, report
from benchmark.arguments import positive
from benchmark.contenders import CONTENDERS, HEATS, Bench, Run
from benchmark.fine_tuning import FineTuning
from benchmark.race import race, seconds_to_first_reading
from benchmark.results import Result
from benchmark.workloads import ROUGH_TOLERANCE, WORKLOADS, Workload


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("binary", type=Path, help=argparse.SUPPRESS)
    add("fashion_mnist", type=Path, help=argparse.SUPPRESS)
    add("--preload", default="", help=argparse.SUPPRESS)
    add("--quick", action="store_true", help="one short round, without Lightning or start times")
    add("--json", action="store_true", help="print only the median samples a second, as JSON")
    add("--data", action="store_true", help="time tables, arrays and shards instead; writes 5 GB")
    add("--fine-tune", action="store_true", help="time the tokenizer and LoRA on SmolLM2 instead")
    add(
        "--scaling", action="store_true", help="time world sizes instead; --scaling --help has more"
    )
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--contenders", nargs="+", choices=CONTENDERS, help="graphs is trainer with CUDA graphs")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--precision", choices=["fp32", "bf16"], default="fp32")
    add("--rounds", type=positive, help="repetitions (default: 3, or 2 with --data or --fine-tune)")
    add("--window", type=positive, help="steps between two readings (default: by workload)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="for trainer's config")
    add("--chart", type=Path, metavar="FILE.svg", help="also draw the rates")
    options = parser.parse_args()
    usual_rounds = 2 if options.data or options.fine_tune else 3
    options.rounds = options.rounds or (1 if options.quick else usual_rounds)
    left_out = ["lightning"] * options.quick + ["graphs"] * (options.device == "cpu")
    if not options.preload or options.device == "cuda":
        unavailable = ["preloaded-eager", "preloaded-compiled"]
        if set(unavailable) & set(options.contenders or []):
            parser.error(
                "the preloaded contenders need tools/bench, the CPU and the pinned LibTorch"
            )
        left_out += unavailable
    options.contenders = options.contenders or [name for name in CONTENDERS if name not in left_out]
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {options.chart.parent}")
    return options


def compare(bench: Bench, workload: Workload, options: argparse.Namespace) -> Result:
    # A GPU takes a step in milliseconds, and waits for the host at each reading.
    window = options.window or max(workload.window, 50 if options.device == "cuda" else 1)
    # A window of one step takes seconds, and varies the least.
    windows = 3 if window > 1 else 1 if options.quick else 2
    result = Result(workload, window)
    ours = Run(workload.name, "trainer", window, options.device, options.precision)
    heats = [[name for name in heat if name in options.contenders] for heat in HEATS]
    # Only the first heat is repeated, since the others merely give context.
    first, *others = list(filter(None, heats)) or [[]]
    for rivals in [first] * options.rounds + others:
        runs = [ours, *(replace(ours, contender=name) for name in rivals)]
        result.races.append(race(bench, runs, windows, seconds=1 if options.quick else 4))
        rates = (f"{name} {report.rounded(run.rate)}" for name, run in result.races[-1].items())
        print(f"{workload.name}: {', '.join(rates)} samples/s", file=sys.stderr)
    for name in filter(result.runs, [] if options.quick else ["trainer", "stock"]):
        result.starts[name] = (
            result.runs(name)[-1].seconds_to_first_reading
            if window == 1
            else seconds_to_first_reading(bench, replace(ours, contender=name, window=1))
        )
    # On a GPU, products are in TF32, and a window has many more steps.
    is_rough = options.precision == "bf16" or options.device == "cuda"
    tolerance = ROUGH_TOLERANCE if is_rough else workload.loss_tolerance
    if not result.loss_difference() <= tolerance:
        losses = "".join(
            f"\n  {name}: {run.losses[:2]}" for runs in result.races for name, run in runs.items()
        )
        sys.exit(f"error: the contenders of {workload.name} compute different losses{losses}")
    return result


def main() -> None:
    options = parse_options()
    workloads = [WORKLOADS[name] for name in dict.fromkeys(options.workloads)]
    with tempfile.TemporaryDirectory(prefix="trainer-bench-") as folder:
        bench = Bench(options.binary.resolve(), Path(folder), options.set, options.preload)
        if options.data or options.fine_tune:
            figures = (
                feeds.Feeds(bench, options.rounds, 0.1 if options.quick else 1).measure()
                if options.data
                else FineTuning(bench, options.rounds, 30 if options.quick else 120).measure(
                    options.precision
                )
            )
            print(json.dumps(figures, indent=2) if options.json else feeds.as_text(figures))
            return
        tasks = {workload.task for workload in workloads}
        bench.python("prepare", str(options.fashion_mnist.resolve()), *tasks)
        results = []
        peak_flops = 0.0
        for workload in workloads:
            results.append(compare(bench, workload, options))
            if not options.json:
                printed = bench.python("peak", options.device, options.precision)
                peak_flops = max(peak_flops, float(printed.split()[-1]))
    if options.json:
        rates = {
            result.workload.name: {column: result.rate(column) for column in result.columns()}
            for result in results
        }
        print(json.dumps(rates, indent=2))
    else:
        print(report.table(results, peak_flops))
        print(f"\nThe peak of a matrix product is {peak_flops / 1e9:,.0f} GFLOP/s.")
    if options.chart:
        options.chart.write_text(report.chart(results))


if __name__ == "__main__":
    main()
