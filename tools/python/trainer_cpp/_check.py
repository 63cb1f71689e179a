"""Compares a model with its export, which keeps only the tensor operations of the forward pass."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

CAUSES = (
    "An export lacks the backward() of a torch.autograd.Function, hooks on gradients, and whatever "
    "Python or NumPy computes. Write a straight-through f as x + (f(x) - x).detach(), and use "
    "checkpoint() with use_reentrant=False. To export the model anyway, pass check=False."
)


def check_training(
    model: torch.nn.Module,
    exported: torch.nn.Module,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> None:
    """Raises a ValueError if an output or a gradient differs. The two share their parameters."""
    numbers = [
        (f"{path}.{name}".lstrip("."), vars(module), name, value)
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if type(value) in (int, float)
    ]
    theirs = _forward_and_backward(model, model, arguments, keywords)
    for path, fields, name, before in numbers:
        if fields.get(name) is not before and fields.get(name) != before:
            fields[name] = before
            warnings.warn(
                f"the model changes its attribute {path}, which the export keeps at {before}; "
                "make it a buffer",
                stacklevel=3,
            )
    ours = _forward_and_backward(model, exported, arguments, keywords)
    for kind in ("result", "gradient"):
        names = [name for name in theirs if name.startswith(kind)]
        # A gradient that should be zero is all rounding, so the largest one counts too.
        largest = max((theirs[name].norm() for name in names), default=0)
        for name in names:
            if (theirs[name] - ours[name]).norm() > 0.02 * theirs[name].norm() + 1e-4 * largest:
                raise ValueError(f"the export has another {name} than the model. {CAUSES}")


def _forward_and_backward(
    model: torch.nn.Module,
    runs: torch.nn.Module,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> dict[str, torch.Tensor]:
    """Calls `runs`, and leaves the buffers, the gradients and the random numbers as they were."""
    import torch
    from torch.utils import _pytree as pytree

    leaves: dict[str, torch.Tensor] = {
        name: value for name, value in model.named_parameters() if value.requires_grad
    }

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point() or has_parameters:
            return tensor.detach().clone()
        # A loss has only its inputs.
        leaves[f"input {len(leaves) + 1}"] = leaf = tensor.detach().requires_grad_()
        return leaf.clone()

    has_parameters = bool(leaves)
    gradients = {leaf: leaf.grad for leaf in leaves.values()}
    owners = [(module._buffers, dict(module._buffers)) for module in model.modules()]
    buffers = {buffer: buffer.detach().clone() for buffer in model.buffers()}
    gpus = {leaf.device for leaf in leaves.values() if leaf.is_cuda}
    try:
        with (
            torch.random.fork_rng(gpus),
            torch.enable_grad(),
            # With these, autograd lets a buffer change after its use, as pytorch.Model does.
            torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().clone(), lambda x: x),
        ):
            torch.default_generator.manual_seed(0)
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(0)
            for leaf in gradients:
                leaf.grad = None
            inputs = pytree.tree_map_only(torch.Tensor, copy, (arguments, keywords))
            results = pytree.tree_leaves(runs(*inputs[0], **inputs[1]))
            reals = [
                result for result in results if result.requires_grad and not result.is_complex()
            ]
            # Unequal weights, since a plain sum is constant after a softmax or a norm.
            ramps = [torch.arange(r.numel(), device=r.device).view(r.shape).cos() for r in reals]
            torch.autograd.backward(reals, ramps)
        found = {f"result number {place + 1}": result for place, result in enumerate(results)}
        for name, leaf in leaves.items():
            found[f"gradient for {name}"] = torch.zeros(()) if leaf.grad is None else leaf.grad
        return {name: (value.detach() * 1.0).nan_to_num(0, 0, 0) for name, value in found.items()}
    finally:
        for leaf, gradient in gradients.items():
            leaf.grad = gradient
        for owner, before in owners:
            owner.update(before)
        for buffer, value in buffers.items():
            buffer.data = value if buffer.shape != value.shape else buffer.data.copy_(value)
            if buffer.grad_fn is not None:
                buffer.detach_()
