"""Checks trainer on this machine's GPU, times it against PyTorch, and writes report.md.

It ends within 9 minutes, and goes on past a failure. The exit status is 1 if a check failed.
"""

import argparse
import fnmatch
import json
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpu_check.cases import Case, all_cases
from gpu_check.install import install
from gpu_check.machine import Failed, Machine, Skipped
from gpu_check.report import Report, Result
from gpu_check.speed import speed_cases

KIT = Path(__file__).resolve().parents[2]
# The rest of the 9 minutes is for stopping what still runs, and for cleaning up.
SECONDS = 520
ASK_TORCH = """import json, torch
names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
print(json.dumps([torch.__version__, names]))"""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./check", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu runs the same list")
    add("-o", type=Path, default=Path(), metavar="FOLDER", help="where to write report.md")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="such as 'resume/*'")
    add("--keep", action="store_true", help="keep the checks' runs, in FOLDER/runs")
    add("--trainer", type=Path, metavar="FILE", help="check this program, and not the kit's wheel")
    add("--data", type=Path, default=KIT / "data", help="another folder of synthetic data")
    add("--gpus", type=int, help="the number of GPUs; by default, torch is asked")
    options = parser.parse_args()
    if options.keep and (options.o / "runs").exists():
        parser.error(f"--keep: {options.o / 'runs'} exists already; remove it, or use another -o")
    return options


def describe_machine(machine: Machine, gpus: int | None) -> tuple[str, int]:
    """Returns a paragraph for the report, and the number of GPUs."""
    version = machine.execute([machine.trainer, "--version"]).strip()
    text = f"{version}, on {machine.device}, with {len(os.sched_getaffinity(0))} cores"
    if gpus is not None:
        return text, gpus
    printed = machine.execute([sys.executable, "-W", "ignore", "-c", ASK_TORCH])
    torch, names = json.loads(printed.splitlines()[-1])
    if machine.on_gpu and not names:
        raise Failed(f"torch {torch} sees no GPU; ./check --device cpu runs without one")
    return f"{text}, torch {torch}, and {', '.join(names) or 'no GPU'}.", len(names)


def run_case(name: str, case: Case, machine: Machine, report: Report) -> None:
    began = time.monotonic()
    try:
        result = Result("passed", case(replace(machine, folder=machine.folder / name)))
    except Skipped as reason:
        result = Result("skipped", str(reason))
    except Failed as problem:
        result = Result("FAILED", str(problem))
    except Exception as error:
        result = Result("FAILED", f"{error!r}\n{traceback.format_exc()}")
    report.add(name, replace(result, seconds=time.monotonic() - began))


def check(options: argparse.Namespace, scratch: Path) -> Report:
    machine = Machine(
        deadline=time.monotonic() + SECONDS,
        trainer=(options.trainer or install(next(KIT.glob("*.whl")), scratch / "wheel")).absolute(),
        data=options.data.absolute(),
        device=options.device,
        gpus=0,
        folder=options.o.absolute() / "runs" if options.keep else scratch,
        variables={"TMPDIR": str(scratch)},
    )
    recipes = sorted(file.stem for file in (KIT / "configs/train").glob("*.toml"))
    checks, races = (
        {
            name: case
            for name, case in cases.items()
            if any(fnmatch.fnmatch(name, pattern) for pattern in options.only)
        }
        for cases in (all_cases(recipes), speed_cases())
    )
    if not checks and not races:
        raise Failed("--only matches no check; their names are like recipe/hello and eager/mlp")
    heading, gpus = describe_machine(machine, options.gpus)
    print(heading, flush=True)
    machine = replace(machine, gpus=gpus)
    report = Report(options.o / "report.md", heading, [*checks, *races])

    # These runs are mostly start-up, so several go side by side. The timed ones go alone.
    shared = replace(machine, variables=machine.variables | {"OMP_NUM_THREADS": "1"})
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 6)) as pool:
        list(pool.map(lambda item: run_case(item[0], item[1], shared, report), checks.items()))
    for name, case in races.items():
        run_case(name, case, replace(machine, seconds_per_command=180), report)
    return report


def main() -> int:
    options = parse_options()
    try:
        options.o.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="gpu-kit-", ignore_cleanup_errors=True) as scratch:
            report = check(options, Path(scratch))
    except (Failed, OSError) as problem:
        print(f"error: {problem}", file=sys.stderr)
        return 2
    print(f"{report.summary()}; the report is {report.file}")
    return 0 if report.is_green() else 1


if __name__ == "__main__":
    sys.exit(main())
