"""modules.py NAME...: writes small modules for tests of pytorch.Model, each to NAME.pt2.

Most take base.toml's four numbers and give three. Some have a fault on purpose.
"""

import json
import sys
import warnings
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim

sys.path.append(str(Path(__file__).parent))
sys.path.append(str(Path(__file__).parents[2] / "tools/python"))
import trainer_cpp
from imported import rewrite

EXAMPLE = (torch.ones(8, 4),)


class Net(nn.Module):
    def __init__(self, middle=None):
        super().__init__()
        self.first, self.norm = nn.Linear(4, 6), nn.BatchNorm1d(6)
        self.middle = middle or nn.Identity()
        self.last = nn.Linear(6, 3)

    def forward(self, x):
        return self.last(self.middle(self.norm(self.first(x)).relu()))


class Does(nn.Module):
    def __init__(self, action, persistent=False):
        super().__init__()
        self.action = action
        self.register_buffer("memory", torch.zeros(6), persistent=persistent)

    def forward(self, x):
        return self.action(self, x)


def remember(self, x):
    if self.training:
        self.memory.add_(0.1)
    return nn.functional.dropout(x, 0.3, self.training) + self.memory


def assign(self, x):
    self.memory = 0.9 * self.memory + x.detach().mean(0)
    return x


def by_size(self, x):
    return x + 1 if x.size(0) % 3 == 2 else x


def by_value(self, x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def make_tensors(self, x):
    return 2 * x + self.memory + torch.arange(6, device=x.device) * x.new_tensor([0.1] * 6)


def long_chain(self, x):
    wide = x[:, :1].expand(-1, 2_000_000)
    for _ in range(40):
        wide = wide + 1
    return x + wide[:, :6]


@torch.library.custom_op("acme::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


double.register_fake(torch.empty_like)


class Reads(nn.Module):
    def forward(self, x):
        return x + torch.from_file("base.toml", size=1)


class WithWeight(nn.Module):
    def forward(self, output, target):
        loss = nn.functional.cross_entropy(output, target)
        return loss, (target >= 0).sum(), output.abs().mean()


def plain(model, file, shapes=({0: Dim.AUTO},)):
    torch.export.save(torch.export.export(model, EXAMPLE, dynamic_shapes=shapes), file)


def changed(record, change):
    def write(file):
        plain(Net(), file)

        def edit(name, content):
            if not name.endswith(record):
                return content
            change(data := json.loads(content))
            return json.dumps(data)

        rewrite(file, edit)

    return write


def first_node(**fields):
    return changed(
        "model.json", lambda data: data["graph_module"]["graph"]["nodes"][0].update(fields)
    )


def loss(module):
    return lambda file: trainer_cpp.export(module, (torch.ones(1, 3), torch.zeros(1).long()), file)


def refused_by_export(file):
    model = Net(Does(assign, True))
    model.norm.eval()
    try:
        trainer_cpp.export(model, EXAMPLE, file)
    except ValueError as error:
        return [str(error), model.training, model.norm.training]


class Rounds(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, gradient):
        return gradient


def own_backward(file):
    try:
        trainer_cpp.export(Net(Does(lambda _, x: Rounds.apply(x))), (torch.randn(8, 4),), file)
    except ValueError as error:
        return str(error)


def count(self, x):
    self.calls += 1
    return x


def counter(file):
    model = Net(Does(count))
    model.middle.calls = 0
    before = torch.get_rng_state(), model.norm.running_mean.clone()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trainer_cpp.export(model, EXAMPLE, file)
    assert all(map(torch.equal, before, (torch.get_rng_state(), model.norm.running_mean)))
    assert all(parameter.grad is None for parameter in model.parameters())
    return " ".join(str(warning.message) for warning in caught)


class Counts(nn.Linear):
    def __init__(self):
        super().__init__(4, 3)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return nn.functional.linear(x, self.weight, self.bias)


class Auxiliary(Net):
    def forward(self, input, target):
        more = {"auxiliary": input + target[:, None]} if self.training else {}
        return {**more, "scores": super().forward(input)}


def auxiliary(file):
    trainer_cpp.export(
        Auxiliary(), (), file, kwargs={"target": torch.ones(8).long(), "input": EXAMPLE[0]}
    )


def loads_strictly(file):
    model = Net(Does(remember))
    model.load_state_dict(torch.load("w.pt", weights_only=True), strict=True)
    return model.last.bias.tolist()


WRITERS = {
    "net": lambda file: plain(Net(), file),
    "remembers": lambda file: trainer_cpp.export(Net(Does(remember)), EXAMPLE, file),
    "decomposed": lambda file: torch.export.save(
        torch.export.export(Net(), EXAMPLE, dynamic_shapes=({0: Dim.AUTO},)).run_decompositions(),
        file,
    ),
    "scripted": lambda file: torch.jit.script(Net()).save(file),
    "fixed": lambda file: plain(Net(), file, None),
    "limited": lambda file: plain(Net(), file, ({0: Dim("batch", max=9)},)),
    "by_size": lambda file: plain(Net(Does(by_size)), file),
    "by_value": lambda file: plain(Net(Does(by_value)), file),
    "makes_tensors": lambda file: plain(Net(Does(make_tensors)), file),
    "traced": lambda file: torch.jit.trace(Net(Does(make_tensors, True)), EXAMPLE).save(file),
    "long_chain": lambda file: plain(Net(Does(long_chain)), file),
    "evaluating": lambda file: plain(Net().eval(), file),
    "noisy": lambda file: plain(Net(Does(lambda _, x: x + torch.randn_like(x))), file),
    "assigns": lambda file: plain(Net(Does(assign, True)), file),
    "other": lambda file: plain(nn.Linear(4, 3).eval(), file),
    "custom": lambda file: plain(Net(Does(lambda _, x: double(x))), file),
    "script_reads": lambda file: torch.jit.script(Reads()).save(file),
    "state_dict": lambda file: torch.save(Net().state_dict(), file),
    "reads": first_node(target="torch.ops.aten.from_file.default"),
    "future_operator": first_node(target="torch.ops.aten.linear_v9.default"),
    "python_call": first_node(target="os.system"),
    "newer_major": changed("model.json", lambda data: data["schema_version"].update(major=9)),
    "newer_minor": changed("model.json", lambda data: data["schema_version"].update(minor=99)),
    "pickled": changed(
        "weights_config.json", lambda data: data["config"]["last.bias"].update(use_pickle=True)
    ),
    "cross_entropy": loss(nn.CrossEntropyLoss(label_smoothing=0.1)),
    "with_weight": loss(WithWeight()),
    "unreduced": loss(nn.CrossEntropyLoss(reduction="none")),
    "refused_by_export": refused_by_export,
    "own_backward": own_backward,
    "counter": counter,
    "script_counts": lambda file: torch.jit.script(Counts()).save(file),
    "auxiliary": auxiliary,
    "loads_strictly": loads_strictly,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {}
    for name in sys.argv[1:]:
        torch.manual_seed(0)
        results[name] = WRITERS[name](f"{name}.pt2")
    print(json.dumps(results))
