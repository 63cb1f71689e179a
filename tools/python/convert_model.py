"""What `trainer --export` runs for .pt2 and .onnx: convert_model.py SCRIPT BATCHES FILE PROBLEM.

It hands the traced model in SCRIPT to PyTorch's own exporters, which write FILE. It then runs that
file on BATCHES, and replaces those with the results. If it fails, PROBLEM says why.
"""

import contextlib
import importlib.util
import inspect
import io
import json
import keyword
import logging
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

SCRIPT, BATCHES, FILE, PROBLEM = map(Path, sys.argv[1:])
NEEDED = ["torch", "onnx", "onnxscript", "onnxruntime"] if FILE.suffix == ".onnx" else ["torch"]

if lacking := " ".join(name for name in NEEDED if importlib.util.find_spec(name) is None):
    PROBLEM.write_text(
        f"{FILE.suffix} takes PyTorch's own exporter, and {sys.executable} lacks {lacking}\n"
        f"install that with: {sys.executable} -m pip install {lacking}\n"
        "or name another Python in TRAINER_PYTHON; or export to .torchscript, which needs none",
        encoding="utf-8",
    )
    sys.exit(1)

import torch  # noqa: E402

Tensors = tuple[torch.Tensor, ...]
Step = tuple[Callable[..., Any], list[str], list[str]]


class Replay(torch.nn.Module):
    """A trace as a plain module, since torch.export does not take TorchScript."""

    def __init__(self, script: Any, input_names: list[str]) -> None:
        super().__init__()
        copy_weights(script, self)
        graph = script.graph
        self._inputs = [value.debugName() for value in graph.inputs()]
        self._output = next(graph.outputs()).debugName()
        self._steps: list[Step] = [
            (
                function_of(node),
                [value.debugName() for value in node.inputs()],
                [value.debugName() for value in node.outputs()],
            )
            for node in graph.nodes()
        ]
        # The exporters name a program's inputs after these.
        parameters = [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
            for name in ["self", *map(as_identifier, input_names)]
        ]
        Replay.forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]

    def forward(self, *inputs: torch.Tensor) -> Any:
        values = dict(zip(self._inputs, (self, *inputs), strict=True))
        for function, arguments, results in self._steps:
            result = function(*(values[name] for name in arguments))
            values.update(
                zip(results, [result] if len(results) == 1 else result or (), strict=True)
            )
        return values[self._output]


def as_identifier(name: str) -> str:
    plain = re.sub(r"\W|^(?=\d)", "_", name)
    return plain + "_" if keyword.iskeyword(plain) or plain == "self" else plain


def copy_weights(source: Any, target: torch.nn.Module) -> None:
    for name, tensor in source.named_parameters(recurse=False, remove_duplicate=False):
        target._parameters[name] = PARAMETERS.setdefault(
            (tensor.data_ptr(), tensor.shape, tensor.stride()),
            torch.nn.Parameter(tensor, tensor.requires_grad),
        )
    target._buffers.update(source.named_buffers(recurse=False, remove_duplicate=False))
    for name, child in source.named_children():
        target._modules[name] = module = torch.nn.Module()
        copy_weights(child, module)


# A tied weight stays one parameter.
PARAMETERS: dict[object, torch.nn.Parameter] = {}

# TorchScript has these as numbers.
ENUMS: dict[str, Callable[[int], Any]] = {
    "ScalarType": lambda number: torch.ops.aten.empty.memory_format([0], dtype=number).dtype,
    "Layout": [torch.strided, torch.sparse_coo].__getitem__,
    "MemoryFormat": [
        torch.contiguous_format,
        torch.preserve_format,
        torch.channels_last,
        torch.channels_last_3d,
    ].__getitem__,
}


def function_of(node: Any) -> Callable[..., Any]:
    kind = node.kind()
    if kind == "prim::Constant":
        constant = node.output().toIValue()
        return lambda: constant
    if kind == "prim::GetAttr":
        attribute = node.s("name")
        return lambda owner: getattr(owner, attribute)
    plain: dict[str, Callable[..., Any]] = {
        "prim::ListConstruct": lambda *items: list(items),
        "prim::TupleConstruct": lambda *items: items,
        "prim::ListUnpack": lambda items: items if node.outputsSize() > 1 else items[0],
    }
    # The tracer records an inner operator, which takes no free sizes. Its last flags are cuDNN's.
    plain["aten::_convolution"] = lambda *values: torch.ops.aten.convolution.default(*values[:9])
    if node.outputsSize() == 1 and str(node.output().type()) == "int":
        plain["aten::size"] = lambda tensor, dimension: tensor.size(dimension)
        plain["aten::mul"] = lambda first, second: first * second
        plain["aten::add"] = lambda first, second: first + second
    return plain.get(kind) or operator_of(node)


def constant_of(value: Any) -> Any:
    node = value.node()
    if node.kind() == "prim::ListConstruct":
        items = [item.toIValue() for item in node.inputs()]
        return None if any(item is None for item in items) else items
    return value.toIValue()


def operator_of(node: Any) -> Callable[..., Any]:
    schema = torch._C.parse_schema(node.schema())
    space, name = schema.name.split("::")
    operator = getattr(getattr(getattr(torch.ops, space), name), schema.overload_name or "default")
    arguments = operator._schema.arguments
    spelled_out = {}
    for argument, value in zip(arguments, node.inputs(), strict=True):
        decode = ENUMS.get(str(argument.real_type).removeprefix("Optional[").rstrip("]"))
        constant = constant_of(value)
        if decode and constant is not None:
            spelled_out[argument.name] = decode(constant)
        # C++ can give one stride for all dimensions, which ONNX does not take.
        elif argument.N and isinstance(constant, list) and len(constant) == 1 and "pool" in name:
            spelled_out[argument.name] = constant * argument.N

    def call(*values: Any) -> Any:
        given = [
            (a, spelled_out.get(a.name, value)) for a, value in zip(arguments, values, strict=True)
        ]
        positional = [value for argument, value in given if not argument.kwarg_only]
        return operator(*positional, **{a.name: value for a, value in given if a.kwarg_only})

    return call


def write_pt2(
    model: Replay, example: Tensors, metadata: dict[str, str]
) -> Callable[[Tensors], Any]:
    shapes = [dict.fromkeys(free, torch.export.Dim.DYNAMIC) for free in free_dims(metadata)]
    program = torch.export.export(model, example, dynamic_shapes=shapes)
    torch.export.save(program, FILE, extra_files=metadata)
    loaded = torch.export.load(FILE).module()
    return lambda batch: loaded(*batch)


def write_onnx(
    model: Replay, example: Tensors, metadata: dict[str, str]
) -> Callable[[Tensors], Any]:
    import onnxruntime

    names = [entry["name"] for entry in json.loads(metadata["inputs"])]
    program = torch.onnx.export(
        model,
        example,
        input_names=names,
        output_names=json.loads(metadata["outputs"]),
        dynamic_shapes=free_dims(metadata),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    program.model.metadata_props.update(metadata)
    program.save(FILE)
    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(FILE, providers=["CPUExecutionProvider"])

    def run(batch: Tensors) -> Tensors:
        feed = {name: tensor.numpy() for name, tensor in zip(names, batch, strict=True)}
        return tuple(map(torch.from_numpy, session.run(None, feed)))

    return run


def free_dims(metadata: dict[str, str]) -> list[dict[int, str]]:
    return [
        {dimension: size for dimension, size in enumerate(entry["shape"]) if isinstance(size, str)}
        for entry in json.loads(metadata["inputs"])
    ]


def convert() -> None:
    extra = dict.fromkeys(["inputs", "outputs", "class_names", "preprocessing"], b"")
    script = torch.jit.load(SCRIPT, _extra_files=extra)  # type: ignore[no-untyped-call]
    metadata = {key: text.decode() for key, text in extra.items() if text}
    model = Replay(script, [entry["name"] for entry in json.loads(metadata["inputs"])]).eval()
    batches = torch.load(BATCHES, weights_only=True)
    example = tuple(tensor.clone() for tensor in batches[0])
    run = (write_onnx if FILE.suffix == ".onnx" else write_pt2)(model, example, metadata)
    with torch.no_grad():
        results = [run(batch) for batch in batches]
    torch.save(tuple(one if isinstance(one, tuple) else (one,) for one in results), BATCHES)


def main() -> None:
    # What they warn of is this script's business, and the file is checked anyway.
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            convert()
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        PROBLEM.write_text(
            f"the exporter of torch {torch.__version__} says: {str(cause).strip()[:1000]}\n"
            "export it to .torchscript instead, or try a newer torch, or leave out any --free-dims",
            encoding="utf-8",
        )
        sys.exit(1)


main()
