"""PyTorch's side of the weights tests: `write` saves files, and `read FILE...` loads them."""

import argparse
import collections
import json
import os
import sys

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import nn

INPUT = torch.sin(torch.arange(1, 5) * (torch.arange(5)[:, None] + 0.5))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 6)
        self.lstm = nn.LSTM(6, 6, num_layers=2, batch_first=True)
        self.norm = nn.BatchNorm1d(6)
        self.head = nn.Linear(6, 7, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, points):
        hidden = self.lstm(self.embed((points.abs() * 6).long()))[0][:, -1]
        return self.head(self.norm(hidden))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("the pickle ran",)


def outputs(state):
    model = Recurrent().eval()
    model.load_state_dict(state, strict=True)
    return model(INPUT).flatten().tolist()


def in_one_storage(state):
    """The real tensors as transposed, gapped views of one buffer."""
    buffer = torch.zeros(2 * sum(tensor.numel() for tensor in state.values()) + 1)
    views, start = dict(state), 1
    for name, tensor in state.items():
        if tensor.is_floating_point():
            end = start + 2 * tensor.numel()
            views[name] = buffer[start:end:2].view(tensor.shape[::-1]).t().copy_(tensor)
            start = end
    return views


def write():
    torch.manual_seed(0)
    model = Recurrent()
    adam = torch.optim.Adam(model.parameters())
    model(INPUT).square().sum().backward()
    adam.step()
    state = model.state_dict()
    other = Recurrent().state_dict()
    safetensors.save_file({"input": INPUT}, "input.safetensors")

    def prefixed(prefix):
        return collections.OrderedDict((prefix + name, tensor) for name, tensor in state.items())

    def cast(dtype):
        return {
            name: tensor.to(dtype) if tensor.is_floating_point() else tensor
            for name, tensor in state.items()
        }

    loop = {}
    loop["self"] = loop
    full = {
        "epoch": 3,
        "best_score": np.float64(0.5),
        "history": np.arange(4),
        "args": argparse.Namespace(lr=0.1, tags={"a"}, big=2**70, raw=b"\x00\xff"),
        "trap": Trap(),
        "loop": loop,
        "ema": other,
        "optimizer": adam.state_dict(),
        "model": state,
    }
    files = {
        "bare.pt": (state, state, {}),
        "nested.tar": (full, state, {}),
        "protocol5.pt": (full, state, {"pickle_protocol": 5}),
        "legacy.pth": (full, state, {"_use_new_zipfile_serialization": False}),
        "ddp.pt": ({"state_dict": prefixed("module.")}, state, {}),
        "compiled.pt": ({"run": {"weights": prefixed("_orig_mod.module.")}}, state, {}),
        "lightning.ckpt": ({"state_dict": prefixed("model.")}, state, {}),
        "parameters.pt": (model.state_dict(keep_vars=True), state, {}),
        "strided.pt": (in_one_storage(state), state, {}),
        **{
            f"{dtype}.pt": (cast(dtype), cast(dtype), {})
            for dtype in (torch.half, torch.bfloat16, torch.double)
        },
    }
    for name, (saved, _, options) in files.items():
        torch.save(saved, name, **options)
    torch.serialization.set_crc32_options(False)
    torch.save(state, "no checksums.pt")
    safetensors.save_model(model, "one name for tied.safetensors")

    wrong = {**state, "norm.weight": torch.ones(5), "spare.bias": torch.ones(1)}
    del wrong["lstm.bias_ih_l1"]
    torch.save(wrong, "wrong.pt")
    torch.save({"unrelated.weight": torch.ones(1)}, "unrelated.pt")
    torch.save(nn.Linear(1, 1), "module.pt")
    torch.jit.save(torch.jit.trace(nn.Linear(1, 1), torch.ones(1)), "script.pt")
    expected = {name: outputs(effective) for name, (_, effective, _) in files.items()}
    return expected | dict.fromkeys(
        ["no checksums.pt", "one name for tied.safetensors"], outputs(state)
    )


def load(name):
    return (
        safetensors.load_file(name)
        if name.endswith(".safetensors")
        else torch.load(name, weights_only=True)
    )


def read(*names):
    safetensors.save_file({"input": INPUT}, "input.safetensors")
    return [outputs(load(name)) for name in names]


def compare(trusted, exported):
    """Whether an export holds exactly the "model" of a file that is safe to unpickle."""
    theirs, ours = torch.load(trusted, weights_only=False)["model"], load(exported)
    return (
        len(ours) > 0
        and theirs.keys() == ours.keys()
        and all(torch.equal(theirs[name], ours[name]) for name in ours)
    )


if __name__ == "__main__":
    json.dump(
        {"write": write, "read": read, "compare": compare}[sys.argv[1]](*sys.argv[2:]), sys.stdout
    )
