"""The checks of correctness. Each one returns a line for the report, or raises.

The CPU in fp32 is the oracle. To add a check, write a function and list it in `all_cases`.
"""

import array
import json
import math
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from gpu_check.machine import Machine, Run, require
from gpu_check.recipes import STEPS, short_form

Case = Callable[[Machine], str]

# Relative, for the losses. Training amplifies rounding, most of all through BatchNorm.
TOLERANCE = {"fp32": 5e-3, "tf32": 2e-2, "fp16": 3e-2, "bf16": 6e-2}
# A GAN's noise is drawn on the device, so its losses agree with the CPU's only roughly.
GAN_TOLERANCE = 0.5
ONE_OF_EACH_FIELD = ("fashion_mnist", "gpt_demo", "fullsubnet_demo")
# With the usual first scale, fp16 would spend these few steps on finding a lower one.
LOW_LOSS_SCALE = "trainer.train.initial_loss_scale=64"
REPEATABLE = "meta.keep_reproducibility=true"


def on_cpu(machine: Machine, recipe: str, settings: Sequence[str] = ()) -> Run:
    return machine.run("cpu", recipe, [*short_form(recipe), *settings, "meta.device=cpu"])


def compare(expected: Run, actual: Run, tolerance: float) -> str:
    pairs = list(zip(expected.losses(), actual.losses(), strict=True))
    differences = [abs(second / first - 1) for first, second in pairs]
    require(
        len(pairs) > 0 and all(difference <= tolerance for difference in differences),
        f"the losses differ by more than {tolerance}\n(expected, actual): {pairs}",
    )
    return f"the losses differ by {max(differences):.0e}"


def require_words(run: Run, *parts: str) -> None:
    for part in parts:
        require(part in run.output, f'the output lacks "{part}"\n{run.output}')


def recipe_case(recipe: str, machine: Machine) -> str:
    expected = on_cpu(machine, recipe)
    actual = machine.run("device", recipe, short_form(recipe))
    require_words(actual, "on CUDA" if machine.on_gpu else "on the CPU")
    return compare(expected, actual, GAN_TOLERANCE if recipe.endswith("gan") else TOLERANCE["fp32"])


def precision_case(precision: str, recipe: str, machine: Machine) -> str:
    setting = "meta.tf32=true" if precision == "tf32" else f"meta.precision={precision}"
    actual = machine.run("device", recipe, [*short_form(recipe), setting, LOW_LOSS_SCALE])
    require_words(actual, f"in {precision.replace('tf32', 'fp32')}")
    return compare(on_cpu(machine, recipe), actual, TOLERANCE[precision])


def on_ranks(machine: Machine, backend: str, flags: Sequence[str]) -> str:
    settings = [*short_form("fashion_mnist"), "trainer.train.sync_batch_norm=true"]
    actual = machine.run("device", "fashion_mnist", settings, [*flags, "-d", backend])
    require_words(actual, f"joined by {backend}")
    return compare(on_cpu(machine, "fashion_mnist"), actual, TOLERANCE["fp32"])


def nccl(machine: Machine) -> str:
    if not machine.on_gpu:
        return "2 ranks over shm, in place of NCCL; " + on_ranks(machine, "shm", ["-W", "2"])
    if machine.gpus == 1:
        return "1 rank, since there is one GPU; " + on_ranks(machine, "nccl", ["-W", "1"])
    return "2 ranks; " + on_ranks(machine, "nccl", ["--devices", "1,0"])


def gloo(machine: Machine) -> str:
    return on_ranks(machine, "gloo", ["-W", "2", *(["--gpu", "0"] if machine.on_gpu else [])])


def launched_ranks_share_a_gpu(machine: Machine) -> str:
    """As srun starts them. They can tell only by comparing their GPUs that NCCL would fail."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])

    def task(rank: str) -> Run:
        slurm = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": rank, "SLURM_LOCALID": rank}
        flags = ["--gpu", "0"] if machine.on_gpu else []
        settings = short_form("hello")
        return machine.run("device", "hello", settings, flags, 0, MASTER_PORT=port, **slurm)

    with ThreadPoolExecutor() as pool:
        first, _ = pool.map(task, "01")
    require_words(first, "joined by gloo", *(["ranks 0 and 1 share one"] * machine.on_gpu))
    expected = on_cpu(machine, "hello", ["train_dataset.dataloader.batch_size=512"])
    return compare(expected, first, TOLERANCE["fp32"])


def resume(recipe: str, extra: Sequence[str], machine: Machine) -> str:
    # Without a schedule, a run that is made longer is the same as one that was stopped.
    settings = [*short_form(recipe), *extra, REPEATABLE, LOW_LOSS_SCALE, "scheduler=false"]
    whole = machine.run("whole", recipe, settings)
    machine.run("broken", recipe, [*settings, f"trainer.train.max_steps={STEPS // 2}"])
    resumed = machine.run("broken", recipe, settings, ["-W", "1", "-R"])
    require_words(resumed, "resuming from")
    require(whole.weights() == resumed.weights(), "the weights are not the unbroken run's")
    return "the weights are the unbroken run's, bit for bit"


def saves_memory(key: str, recipe: str, extra: Sequence[str], machine: Machine) -> str:
    settings = [*short_form(recipe), *extra, REPEATABLE, LOW_LOSS_SCALE]
    flags = ["-W", "2" if key == "shard_optimizer" else "1"]
    if key == "shard_optimizer" and machine.on_gpu and machine.gpus == 1:
        flags += ["--gpu", "0"]
    plain = machine.run("plain", recipe, settings, flags)
    saving = machine.run("saving", recipe, [*settings, f"trainer.train.{key}=true"], flags)
    require(plain.weights() == saving.weights(), "the weights are not the plain run's")
    return "the weights are the plain run's, bit for bit"


def numbers_in(file: Path) -> list[float]:
    if file.suffix == ".wav":
        # Its samples are floats, which the wave module does not read.
        return list(array.array("f", file.read_bytes().partition(b"data")[2][4:]))
    if file.suffix == ".jsonl":
        lines = map(json.loads, file.read_text().splitlines())
        return [number for line in lines for number in line["output"]]
    return list(file.read_bytes())


def predict(recipe: str, source: str, extra: Sequence[str], machine: Machine) -> str:
    flags: list[str | Path] = ["-P", on_cpu(machine, recipe).folder]
    flags += ["--predict", machine.data / source]
    results = []
    for name, device in {"expected": "cpu", "actual": machine.device}.items():
        settings = [*short_form(recipe), *extra, f"meta.device={device}"]
        folder = machine.run(name, recipe, settings, flags).folder
        (file,) = set(folder.iterdir()) - {folder / "predictions.csv"}
        results.append(numbers_in(file))
    error = math.dist(*results) / math.hypot(*results[0])
    require(error <= TOLERANCE["fp32"], f"the predictions differ by {error:.0e}")
    return f"{len(results[0]):,} values differ by {error:.0e}"


def graphs(recipe: str, extra: Sequence[str], machine: Machine) -> str:
    settings = [*short_form(recipe), *extra, REPEATABLE, LOW_LOSS_SCALE]
    settings += ["trainer.train.max_steps=12"]
    eager = machine.run("eager", recipe, settings)
    graphed = machine.run("graphed", recipe, [*settings, "meta.cuda_graphs=true"])
    require_words(graphed, "was captured as a graph" if machine.on_gpu else "has no effect")
    require("without a graph" not in graphed.output, f"the graph was given up\n{graphed.output}")
    same = "the same as" if eager.weights() == graphed.weights() else "not the same as"
    return f"{compare(eager, graphed, 1e-3)}; the weights are {same} without graphs"


def label_out_of_range(machine: Machine) -> str:
    settings = [*short_form("fashion_mnist"), "model.args.num_classes=3"]
    # With the highest label ignored, the others pass the check before step 1 and reach the kernel.
    settings.append("loss_function.args.ignore_index=9")
    run = machine.run("device", "fashion_mnist", settings, status=1)
    require_words(run, "std.cross_entropy", "class label" if machine.on_gpu else "out of bounds")
    return "the error names the loss and the cause"


def loss_not_finite(machine: Machine) -> str:
    settings = [*short_form("hello"), "optimizer.lr=1e30"]
    require_words(machine.run("device", "hello", settings, status=1), "step 2: the ", "not finite")
    return "the error names the step"


def all_cases(recipes: Sequence[str]) -> dict[str, Case]:
    cases: dict[str, Case] = {f"recipe/{name}": partial(recipe_case, name) for name in recipes}
    for precision in ("fp16", "bf16"):
        for recipe in ONE_OF_EACH_FIELD:
            cases[f"{precision}/{recipe}"] = partial(precision_case, precision, recipe)
    dropout, fp16, bf16 = "model.args.dropout=0.2", "meta.precision=fp16", "meta.precision=bf16"
    images = "fashion-mnist/t10k-images-idx3-ubyte.gz"
    clip = "dns/test_set/synthetic/no_reverb/noisy/0.wav"
    greedy = ["trainer.args={ temperature = 0, new_tokens = 8 }"]
    by_frame = ["trainer.args.chunk_samples=256"]
    recompute = "recompute_activations"
    return cases | {
        "tf32/fashion_mnist": partial(precision_case, "tf32", "fashion_mnist"),
        "fp16/trihorn_nyu": partial(precision_case, "fp16", "trihorn_nyu"),
        "ranks/nccl": nccl,
        "ranks/gloo": gloo,
        "ranks/launched": launched_ranks_share_a_gpu,
        "resume/fashion_mnist": partial(resume, "fashion_mnist", [dropout, fp16]),
        "resume/gpt_demo": partial(resume, "gpt_demo", [dropout]),
        "resume/fullsubnet_demo": partial(resume, "fullsubnet_demo", []),
        "predict/fashion_mnist": partial(predict, "fashion_mnist", images, []),
        "predict/gpt_demo": partial(predict, "gpt_demo", "prompt.txt", greedy),
        "predict/fullsubnet_demo": partial(predict, "fullsubnet_demo", clip, []),
        "predict/fast_fullsubnet_demo": partial(predict, "fast_fullsubnet_demo", clip, by_frame),
        "graphs/fashion_mnist": partial(graphs, "fashion_mnist", [dropout, fp16]),
        "graphs/gpt_demo": partial(graphs, "gpt_demo", [dropout, bf16]),
        "graphs/dcgan": partial(graphs, "dcgan", []),
        "memory/recompute_gpt": partial(saves_memory, recompute, "gpt_demo", [dropout, bf16]),
        "memory/recompute_cnn": partial(saves_memory, recompute, "fashion_mnist", [dropout]),
        "memory/recompute_lora": partial(saves_memory, recompute, "smollm2_lora", [fp16]),
        "memory/shard": partial(saves_memory, "shard_optimizer", "gpt_demo", []),
        "errors/label": label_out_of_range,
        "errors/not_finite": loss_not_finite,
    }
