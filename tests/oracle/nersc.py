"""NERSC's models in PyTorch, and its data as h5py and NumPy write it.

nersc.py data          writes train.h5, val.h5 and rpv.npz
nersc.py model NAME    writes NAME.pt, and NAME.safetensors with an input and its output
"""

import json
import sys
from itertools import pairwise

import h5py
import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn


def write_data():
    random = np.random.default_rng(0)
    for name in ("train", "val"):
        labels = random.integers(0, 2, 300)
        hits = random.random((300, 64, 64)) < 0.01 + 0.02 * labels[:, None, None]
        energies = hits * random.uniform(0, 4, hits.shape)
        with h5py.File(f"{name}.h5", "w") as file:
            file["all_events/hist"] = energies
            file["all_events/y"] = labels.astype(float)
            file["all_events/weight"] = random.random(300)
    np.savez("rpv.npz", hist=1e6 * energies)


def classifier(sizes, flat, hidden, outputs, head):
    def stack(widths, block):
        return [layer for pair in pairwise(widths) for layer in block(*pair)]

    features = stack(sizes, lambda a, b: [nn.Conv2d(a, b, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2)])
    dense = stack([flat, *hidden], lambda a, b: [nn.Linear(a, b), nn.ReLU(), nn.Dropout()])
    model = nn.Sequential()
    model.conv_net = nn.Sequential(*features, nn.Flatten())
    model.add_module(head, nn.Sequential(*dense, nn.Linear(hidden[-1], outputs)))
    return model


def generator():
    layers = [nn.ConvTranspose2d(64, 128, 4, bias=False)]
    for inputs, outputs in [(128, 64), (64, 32), (32, 16), (16, 1)]:
        up = nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False)
        layers += [nn.BatchNorm2d(inputs), nn.ReLU(), up]
    model = nn.Sequential(nn.Unflatten(1, (64, 1, 1)))
    model.network = nn.Sequential(*layers, nn.Sigmoid(), nn.Threshold(0.4, 0))
    return model


def write_model(name):
    torch.manual_seed(0)
    model, shape = {
        "cnn": (classifier([1, 8, 16], 784, [32], 10, "fc_net"), [1, 28, 28]),
        "hep": (classifier([1, 16, 32, 64], 4096, [128], 1, "dense_net"), [1, 64, 64]),
        "generator": (generator(), [64]),
    }[name]
    torch.save({"model": model.state_dict(), "optimizer": {}}, f"{name}.pt")
    inputs = torch.randn(3, *shape)
    outputs = model.eval()(inputs).detach().squeeze(-1)
    save_file({"input": inputs, "output": outputs}, f"{name}.safetensors")


if __name__ == "__main__":
    json.dump({"data": write_data, "model": write_model}[sys.argv[1]](*sys.argv[2:]), sys.stdout)
