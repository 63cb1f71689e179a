"""The benchmark, as checks. Each one also fails if its contenders compute different losses."""

import json
import os
import shutil
import sys
from functools import partial
from importlib.util import find_spec

from gpu_check.cases import Case
from gpu_check.machine import Machine, OutOfTime, Skipped

# With the library that has the baseline's model.
WORKLOADS = {
    "mlp": "torch",
    "cnn": "torch",
    "gpt": "torch",
    "fullsubnet": "torch",
    "resnet-jpeg": "torchvision",
    "llama-imported": "transformers",
    "lora": "transformers",
}


def race(workload: str, rival: str, machine: Machine) -> str:
    if find_spec(WORKLOADS[workload]) is None:
        raise Skipped(f"its baseline needs {WORKLOADS[workload]}")
    contenders = ["trainer", *(["graphs"] * machine.on_gpu), rival]
    printed = machine.execute(
        [
            *(sys.executable, "-m", "benchmark", machine.trainer, machine.data / "fashion-mnist"),
            *("--quick", "--json", "--device", machine.device),
            *("--workloads", workload, "--contenders", *contenders),
        ],
        # The wheel's trainer_cpp, which exports the Llama, is beside its command.
        PYTHONPATH=f"{os.environ['PYTHONPATH']}:{machine.trainer.parent}",
    )
    rates = json.loads(printed[printed.rindex("\n{\n") :])[workload]
    theirs = rates.pop("tuned")
    ours = (f"{name} {rate:,.6g} ({rate / theirs:.2f} times)" for name, rate in rates.items())
    caveat = "; no graph was used" if "did not run as a graph" in printed else ""
    return f"samples/s: {', '.join(ours)}, {rival} PyTorch {theirs:,.6g}{caveat}"


def race_compiled(workload: str, machine: Machine) -> str:
    # On a GPU, Triton builds its launchers with the C compiler.
    compilers = ("gcc", "clang") if machine.on_gpu else ("g++",)
    if not any(map(shutil.which, compilers)):
        raise Skipped(f"torch.compile needs {' or '.join(compilers)}")
    try:
        return race(workload, "compiled", machine)
    except OutOfTime as late:
        raise Skipped("torch.compile did not finish in the time that was left") from late


def speed_cases() -> dict[str, Case]:
    """Compiling takes the longest, and so gets whatever time the others leave."""
    eager: dict[str, Case] = {f"eager/{name}": partial(race, name, "eager") for name in WORKLOADS}
    return eager | {f"compiled/{name}": partial(race_compiled, name) for name in WORKLOADS}
