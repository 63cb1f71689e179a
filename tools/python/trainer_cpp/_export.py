"""Writes a module to the file that pytorch.Model and pytorch.Loss read."""

from __future__ import annotations

import contextlib
import inspect
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainer_cpp._check import check_training

if TYPE_CHECKING:
    import torch


def export(
    model: torch.nn.Module,
    example: tuple[Any, ...] | torch.Tensor,
    file: str | os.PathLike[str],
    *,
    kwargs: Mapping[str, Any] | None = None,
    free_dims: Sequence[int] | None = None,
    dynamic_shapes: Any = None,
    check: bool = True,
) -> None:
    """Saves `model` in both training and evaluation mode, for any batch size.

    `example` and `kwargs` are the arguments of one call. `free_dims` lists the dimensions of their
    tensors that may have other sizes later. By default, that is the first one, and also the second
    of a matrix of integers, such as tokens or their mask. For full control, give `dynamic_shapes`
    as torch.export.export takes it.

    With `check`, the example goes forward and backward through both the model and its export, and a
    ValueError says where they differ.

    The model is left as it was. torch.export.load reads the file as the model in training mode,
    with several results as a flat tuple.
    """
    import torch
    from torch.utils import _pytree as pytree

    arguments = (example,) if isinstance(example, torch.Tensor) else tuple(example)
    # The file's inputs are in the order of forward()'s parameters, however `kwargs` is written.
    given = dict(kwargs or {})
    keywords = {
        key: given[key] for key in inspect.signature(model.forward).parameters if key in given
    }
    keywords |= given
    if dynamic_shapes is None:
        arguments, keywords = _with_two_samples((arguments, keywords))
        shapes = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
        tensors = [leaf for leaf in pytree.tree_leaves((arguments, keywords)) if _has_rows(leaf)]
        for tensor in tensors:
            shapes[tensor] = _free_sizes(tensor, free_dims, is_first=tensor is tensors[0])
        dynamic_shapes = shapes

    target = Path(file)
    target.parent.mkdir(parents=True, exist_ok=True)
    modes = {module: module.training for module in model.modules()}
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".part.") as folder:
        training, evaluation = Path(folder, "model.pt2"), Path(folder, "eval.pt2")
        try:
            with model.register_forward_hook(_Results()), _without_layer_drop(model):
                # A model that is in training mode may have parts that were set to evaluation mode.
                if not model.training:
                    model.train()
                program = _program(model, arguments, keywords, dynamic_shapes)
                torch.export.save(program, training)
                if check:
                    check_training(model, program.module(), arguments, keywords)
                model.eval()
                torch.export.save(_program(model, arguments, keywords, dynamic_shapes), evaluation)
        finally:
            for module, mode in modes.items():
                module.training = mode
        _add_evaluation(training, evaluation)
        training.replace(target)


def _program(
    model: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any], shapes: Any
) -> torch.export.ExportedProgram:
    import torch
    from torch.nn.modules.module import register_module_buffer_registration_hook

    paths = {module: path for path, module in model.named_modules() if path}
    assigned: list[str] = []

    def note(module: torch.nn.Module, name: str, value: torch.Tensor | None) -> None:
        if module in paths and name in module._buffers and module._buffers[name] is not value:
            assigned.append(f"{paths[module]}.{name}")

    with (
        register_module_buffer_registration_hook(note),
        # Under no_grad, the file would lack the model's own no_grad blocks.
        torch.enable_grad(),
    ):
        program = torch.export.export(model, arguments, keywords, dynamic_shapes=shapes)
    if assigned:
        raise ValueError(
            f"the model assigns to its buffer {assigned[0]}, and torch.export drops that in a "
            "submodule; change the buffer in place, with self.NAME.copy_(value)"
        )
    return program


class _Results:
    """A forward hook that leaves only the tensors of a model's results, as a flat tuple.

    torch.export.save fails on a named tuple, and on an object such as a key-value cache. Where
    evaluation gives only some of training's keys, each keeps the place that it has in training.
    """

    def __init__(self) -> None:
        self.keys: list[str] = []

    def __call__(self, module: torch.nn.Module, inputs: object, output: object) -> object:
        import torch
        from torch.utils import _pytree as pytree

        leaves = pytree.tree_flatten_with_path(output)[0]
        found = {str(key): leaf for key, leaf in leaves if isinstance(leaf, torch.Tensor)}
        self.keys = self.keys or list(found)
        if isinstance(output, torch.Tensor):
            return output
        if set(found) <= set(self.keys):
            return tuple(found[key] if key in found else torch.empty(0) for key in self.keys)
        return tuple(found.values())


class _Zero:
    """A probability that no random number is below."""

    def __gt__(self, other: object) -> bool:
        return False


@contextlib.contextmanager
def _without_layer_drop(model: torch.nn.Module) -> Iterator[None]:
    """Whisper, BART and others ask `if torch.rand([]) < layerdrop`, which cannot be exported."""
    owners = [*model.modules(), *(getattr(module, "config", None) for module in model.modules())]
    fields = [getattr(owner, "__dict__", {}) for owner in owners]
    zeros = [(entry, entry["layerdrop"]) for entry in fields if entry.get("layerdrop") == 0]
    try:
        for entry, _ in zeros:
            entry["layerdrop"] = _Zero()
        yield
    finally:
        for entry, zero in zeros:
            entry["layerdrop"] = zero


def _has_rows(value: object) -> bool:
    import torch

    return isinstance(value, torch.Tensor) and value.dim() > 0


def _with_two_samples(inputs: Any) -> Any:
    """torch.export fixes a size of 1, and takes a tensor that is given twice for one input."""
    import torch
    from torch.utils import _pytree as pytree

    tensors = [leaf for leaf in pytree.tree_leaves(inputs) if _has_rows(leaf)]
    if not tensors:
        raise ValueError("the example needs a tensor whose first dimension is the batch")
    is_single = len(tensors[0]) == 1

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        repeats = is_single and _has_rows(tensor) and len(tensor) == 1
        return torch.cat([tensor, tensor]).detach() if repeats else tensor.detach().clone()

    return pytree.tree_map_only(torch.Tensor, copy, inputs)


def _free_sizes(
    tensor: torch.Tensor, free_dims: Sequence[int] | None, is_first: bool
) -> dict[int, Any]:
    from torch.export import Dim

    is_sequence = tensor.dim() == 2 and not (tensor.is_floating_point() or tensor.is_complex())
    wanted = free_dims if free_dims is not None else [0, 1] if is_sequence else [0]
    sizes = {dim % tensor.dim(): Dim.AUTO for dim in wanted if -tensor.dim() <= dim < tensor.dim()}
    # With DYNAMIC, torch.export says which line of the model fixes the size.
    if is_first and 0 in sizes:
        sizes[0] = Dim.DYNAMIC
    return sizes


def _add_evaluation(training: Path, evaluation: Path) -> None:
    """Copies the second program into the folder eval/ of the first, but for the weights."""
    with zipfile.ZipFile(training, "a") as target, zipfile.ZipFile(evaluation) as source:
        root = target.namelist()[0].split("/")[0]
        for member in source.namelist():
            name = member.split("/", 1)[1]
            if name.startswith(("models/", "data/constants/")) or name.endswith("_config.json"):
                target.writestr(f"{root}/eval/{name}", source.read(member))
