"""fusion.py: takes a step of SGD with two models, here and with `trainer`.

One has each pattern that an imported graph fuses, and the other has something close to each. For
both, this prints how often each fused operator ran, and the error of the update.
"""

import collections
import contextlib
import json
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

sys.path.append(str(Path(__file__).parents[2] / "tools/python"))
import trainer_cpp

VOCABULARY, WIDTH, SHAPE = 2048, 16, (2, 64)


class Right(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(VOCABULARY, WIDTH)
        self.scale = nn.Parameter(torch.rand(WIDTH) + 0.5)
        self.gate, self.up = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.convolution = nn.Conv2d(2, 4, 3, padding=1)
        self.norms = nn.ModuleList(nn.BatchNorm2d(4) for _ in range(2))
        self.head = nn.Linear(WIDTH, VOCABULARY)
        self.register_buffer("angles", torch.randn(1, 1, SHAPE[1], WIDTH // 2))

    def normalize(self, x):
        cast = (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-2)).to(torch.float32)
        x = self.scale * cast
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-3) * self.scale

    def rotate(self, x):
        return x * self.angles.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * self.angles.sin()

    def mix(self, x):
        return functional.silu(self.gate(x)) * self.up(x)

    def pool(self, x):
        first = functional.max_pool2d(self.norms[0](self.convolution(x)).relu_(), 2)
        return first + functional.max_pool2d(self.norms[1](self.convolution(-x)), 2).relu()

    def project(self, x):
        return self.head(x)

    def forward(self, tokens):
        x = self.mix(self.normalize(self.table(tokens)))
        heads = self.rotate(x.unflatten(2, (2, -1)).transpose(1, 2))
        return self.project(x + self.pool(heads).reshape(x.shape[0], -1, 8).repeat(1, 1, 2))


class Nearly(Right):
    def normalize(self, x):
        x = self.scale * (x * torch.rsqrt(x.pow(2).mean(-2, keepdim=True) + 1e-2))
        x = self.scale * (x * torch.rsqrt(x.pow(4).mean(-1, keepdim=True) + 1e-2))
        return self.scale * (x * torch.rsqrt((x + 1).pow(2).mean(-1, keepdim=True) + 1e-2))

    def rotate(self, x):
        return x * self.angles.cos() + torch.cat([-x[..., :4], x[..., 4:]], -1) * self.angles.sin()

    def mix(self, x):
        shared = functional.silu(self.gate(x))
        active = functional.silu(self.up(x))
        with torch.no_grad():
            later = x.clone()
        return shared * x + shared + active * later.add_(1)

    def pool(self, x):
        first = functional.max_pool2d(self.norms[0](self.convolution(x)).relu(), 3, 2, 1)
        return first + functional.max_pool2d(self.norms[1](self.convolution(-x)), (1, 2), 2).relu()

    def project(self, x):
        by_position = self.head.bias * self.angles[0, 0, :, :1]
        return functional.linear(x, self.head.weight, by_position)


def compare(model, name):
    tokens, target = torch.randint(VOCABULARY, (2, *SHAPE))
    torch.save({"input": tokens.clone(), "target": target.clone()}, f"{name}.pt")
    torch.export.save(torch.export.export(model, (tokens,)), f"{name}.pt2")
    Path("empty.toml").write_text("")
    settings = {
        "train_dataset": {"path": "probe.Rows", "args": {"file": f"{name}.pt"}},
        "train_dataset.dataloader.batch_size": SHAPE[0],
        "model": {"path": "pytorch.Model", "args": {"file": f"{name}.pt2"}},
        "loss_function": {"path": "std.cross_entropy", "args": {"class_dim": -1}},
        "optimizer": {"path": "std.SGD", "args": {"lr": 1}},
        "callbacks.profiler": {"path": "std.Profiler", "args": {"first_step": 1, "steps": 1}},
        "trainer.path": "text.LanguageModel",
    }
    trainer_cpp.train("empty.toml", name, settings)

    def state():
        return torch.cat([tensor.flatten() for tensor in model.state_dict().values()])

    before = state()
    functional.cross_entropy(model(tokens).flatten(0, 1), target.flatten()).backward()
    torch.optim.SGD(model.parameters(), 1).step()
    theirs = state()
    trainer_cpp.load_weights(model, name)
    (trace,) = Path(name).glob("profile/*.json")
    events = json.loads(trace.read_text())["traceEvents"]
    names = collections.Counter(event["name"] for event in events)
    # Each is called twice, above autograd and below it.
    fused = {
        key.removeprefix("trainer::"): count // 2
        for key, count in names.items()
        if key.startswith("trainer::") and "product" not in key
    }
    return {
        "fused": fused,
        "update_error": float((state() - theirs).norm() / (theirs - before).norm()),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    with contextlib.redirect_stdout(sys.stderr):
        results = {"right": compare(Right(), "right"), "nearly": compare(Nearly(), "nearly")}
    print(json.dumps(results, sort_keys=True))
