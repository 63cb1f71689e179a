"""imported.py NAME...: trains each model here and with `trainer`, and prints both results.

`trainer` must be on PATH, with the probe plugin. imported.py --list names all architectures.
"""

import contextlib
import copy
import json
import sys
import warnings
import zipfile
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.utils._pytree import tree_leaves

sys.path.append(str(Path(__file__).parent))
sys.path.append(str(Path(__file__).parents[2] / "tools/python"))
import trainer_cpp
from architectures import ARCHITECTURES, FEATURES

STEPS, BATCH = 5, 4
TRAINING = slice(STEPS * BATCH)
VALIDATION = slice(STEPS * BATCH, None)


def arguments(case, cut):
    given = {name: cut(tensor) for name, tensor in case.inputs.items()}
    keywords = {name: given.pop(name) for name in case.keywords}
    return tuple(given.values()), keywords


def call(case, model, rows):
    positional, keywords = arguments(case, lambda tensor: tensor[rows])
    results = tree_leaves(model(*positional, **keywords))
    tensors = [result for result in results if isinstance(result, torch.Tensor)]
    return dict(zip(case.outputs, tensors, strict=False))


def loss_of(results, target):
    if "loss" in results:
        return results["loss"]
    return torch.nn.functional.mse_loss(results["output"], target)


def rewrite(file, change):
    """Passes each record of a zip archive through `change(name, bytes)`."""
    with zipfile.ZipFile(file) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in records.items():
            archive.writestr(name, change(name, content))


def save(case, folder):
    """Returns the model's arguments in the config."""
    model, file = copy.deepcopy(case.model), folder / "net.pt2"
    positional, keywords = arguments(case, case.example)
    args = {"file": file, "inputs": list(case.inputs), "outputs": list(case.outputs)}

    def program():
        shapes = [{0: torch.export.Dim.DYNAMIC}] * len(case.inputs)
        return torch.export.export(model, positional, keywords, dynamic_shapes=shapes)

    if case.saved_as == "both":
        trainer_cpp.export(model, positional, file, kwargs=keywords)
    elif case.saved_as == "scripted":
        torch.jit.script(model).save(file)
    elif case.saved_as == "traced":
        traced = torch.jit.trace(model, positional, check_trace=False)
        traced.load_state_dict(case.model.state_dict())
        traced.save(file)
    else:
        decomposes = case.saved_as == "decomposed"
        torch.export.save(program().run_decompositions() if decomposes else program(), file)
    if case.saved_as == "two_files":
        model.eval()
        args["eval_file"] = folder / "eval.pt2"
        torch.export.save(program(), args["eval_file"])
    if case.saved_as == "other_device":
        cpu, gpu = b'"type": "cpu", "index": null', b'"type": "cuda", "index": 3'
        rewrite(file, lambda name, text: text.replace(cpu, gpu) if "json" in name else text)
    return args


def write_config(case, folder, target):
    for name, rows in (("train", TRAINING), ("valid", VALIDATION)):
        tensors = {key: value[rows].clone() for key, value in case.inputs.items()}
        torch.save({**tensors, "target": target[rows].clone()}, folder / f"{name}.pt")
    # As for --predict, there are no labels.
    tensors.pop("labels", None)
    save_file(tensors, folder / "valid.safetensors")
    loader = {"global_batch_size": BATCH, "shuffle": False}
    settings = {
        "train_dataset": {"path": "probe.Rows", "args": {"file": folder / "train.pt"}},
        "validation_dataset": {"path": "probe.Rows", "args": {"file": folder / "valid.pt"}},
        "train_dataset.dataloader": loader,
        "validation_dataset.dataloader": loader,
        "model": {"path": "pytorch.Model", "args": save(case, folder)},
        "loss_function.path": "std.model_loss" if "loss" in case.outputs else "std.mse_loss",
        "optimizer": {"path": "std.SGD", "args": {"lr": case.rate, "momentum": 0.9}},
        "callbacks.seed.path": "probe.Reseed",
        "trainer.train.log_interval": 1,
        **case.settings,
    }
    (folder / "empty.toml").write_text("")
    return settings


def compare(name):
    folder = Path(name.replace("/", "-"))
    folder.mkdir()
    torch.manual_seed(0)
    case = {**ARCHITECTURES, **FEATURES}[name]()
    model = case.model
    with torch.no_grad():
        target = torch.randn_like(call(case, copy.deepcopy(model).eval(), slice(None))["output"])
    settings = write_config(case, folder, target)
    trainer_cpp.train(folder / "empty.toml", folder / "run", settings)
    rows = map(json.loads, (folder / "run/metrics.jsonl").read_text().splitlines())
    result = {"ours": [row["loss"] for row in rows], "theirs": []}

    before = copy.deepcopy(model.state_dict())
    optimizer = torch.optim.SGD(model.parameters(), case.rate, momentum=0.9)
    for step in range(STEPS):
        torch.manual_seed(step)
        rows = slice(step * BATCH, (step + 1) * BATCH)
        loss = loss_of(call(case, model, rows), target[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        result["theirs"].append(loss.item())
    model.eval()
    torch.set_grad_enabled(False)
    total = 0
    for first in range(VALIDATION.start, len(target), BATCH):
        rows = slice(first, first + BATCH)
        total += loss_of(call(case, model, rows), target[rows]).item() * len(target[rows])
    result["theirs"].append(total / len(target[VALIDATION]))

    # Small steps leave the losses close whatever the gradients, so the updates are compared too.
    def update():
        return torch.cat([(new - before[key]).flatten() for key, new in model.named_parameters()])

    theirs = update()
    trainer_cpp.load_weights(model, folder / "run")
    result["update_error"] = ((update() - theirs).norm() / theirs.norm()).item()
    result["update_limit"] = case.update_limit
    torch.set_grad_enabled(True)
    return result


def main():
    if sys.argv[1] == "--list":
        print(json.dumps(list(ARCHITECTURES)))
        return
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(sys.stderr):
        results = {name: compare(name) for name in sys.argv[1:]}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
