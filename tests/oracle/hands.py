"""Hand datasets as SciPy and Pillow write them, their crops by OpenCV, and TriHorn-Net in PyTorch.

hands.py sets                  writes nyu/, icvl/ and msra/, and LAYOUT-PART.pt with what is in each
hands.py crops LAYOUT PART JSON    writes expected.safetensors: the crops, with these arguments
hands.py score LAYOUT FILE     prints the scores of a text file of predictions
hands.py network JSON          writes checkpoint.pt, batch.safetensors and expected.safetensors
hands.py reference FOLDER CASE     writes that reference crop's frame as nyu/ or msra/
"""

import argparse
import json
import sys
from pathlib import Path

import cv2
import numpy as np
import scipy.io
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

CAMERAS = {
    "nyu": (588.036865, 587.075073, 320, 240),
    "icvl": (240.99, 240.96, 160, 120),
    "msra": (241.42, 241.42, 160, 120),
}
NYU_JOINTS = [0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32]
random = np.random.default_rng(0)


def place(file):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    return Path(file)


def blob(layout, joints, depth, wall):
    """A rough ellipse, which may reach over the frame's edge, and joints in and around it."""
    fx, _, u0, v0 = CAMERAS[layout]
    middle = np.array([*random.uniform(0.1, 1.9, 2) * (u0, v0), depth + random.uniform(-40, 40)])
    radius = 70 * fx / middle[2]
    v, u = np.mgrid[: 2 * v0, : 2 * u0] - middle[1::-1, None, None]
    frame = np.round(middle[2] + (u + 2 * v) * 50 / radius + random.integers(0, 9, u.shape))
    frame[2 * u * u + v * v + u * v > radius**2] = wall
    frame[random.random(u.shape) < 0.01] = 0
    points = middle + random.uniform(-1.3, 1.3, (joints, 3)) * (radius, radius, 50)
    return frame.astype(np.float32), points.round(3), middle.round(3)


def center_of_mass(frame, farthest):
    v, u = np.nonzero((frame > 0) & (frame <= farthest))
    return np.array([u.mean(), v.mean(), frame[v, u].mean(dtype=np.float64)])


def write_nyu(part, hands):
    for number, (frame, _, _) in enumerate(hands, 1):
        depth = frame.astype(np.uint16)
        colours = np.stack([depth * 0 + 7, depth >> 8, depth & 255], 2).astype(np.uint8)
        Image.fromarray(colours).save(place(f"nyu/{part}/depth_1_{number:07}.png"))
    uvd = random.uniform(0, 900, (3, len(hands), 36, 3))
    uvd[0][:, NYU_JOINTS] = [joints for _, joints, _ in hands]
    labels = {"joint_names": ["a", "b"], "joint_uvd": uvd, "joint_xyz": -uvd}
    scipy.io.savemat(f"nyu/{part}/joint_data.mat", labels, do_compression=part == "train")
    np.savetxt(f"nyu/center_{part}_refined.txt", [center for _, _, center in hands])


def write_icvl(labels, folder, hands, ending):
    lines = ""
    for number, (frame, joints, _) in enumerate(hands):
        name = f"{folder}/image_{number:04}.png"
        Image.fromarray(frame.astype(np.uint16)).save(place(Path(labels).parent / "Depth" / name))
        numbers = " ".join(f"{value:.3f}" for value in joints.flat)
        lines += f"{name} {numbers}{ending}"
        if "Training" in labels:
            lines += f"-112-5/{name} {numbers}{ending}45/{name} {numbers}{ending}"
    Path(labels).write_bytes(lines.encode())


def write_msra(folder, hands):
    fx, fy, u0, v0 = CAMERAS["msra"]
    lines = f"{len(hands)}\r\n"
    for number, (frame, joints, _) in enumerate(hands):
        v, u = np.nonzero(frame)
        box = np.array([320, 240, u.min(), v.min(), u.max() + 1, v.max() + 1], "<i4")
        depths = frame[box[3] : box[5], box[2] : box[4]].astype("<f4")
        place(f"{folder}/{number:06}_depth.bin").write_bytes(box.tobytes() + depths.tobytes())
        u, v, d = joints.astype(np.float64).T
        in_space = np.stack([(u - u0) * d / fx, (v0 - v) * d / fy, -d], 1)
        lines += " ".join(map(str, in_space.flat)) + "\r\n"
    Path(folder, "joint.txt").write_bytes(lines.encode())


def write_sets():
    def keep(name, hands, cubes, farthest=None):
        centers = [center_of_mass(f, farthest) if farthest else c for f, _, c in hands]
        frames = [(f, j, c, cube) for (f, j, _), c, cube in zip(hands, centers, cubes, strict=True)]
        torch.save(frames, f"{name}.pt")

    for part in ("train", "test"):
        hands = [blob("nyu", 14, 750, 1900) for _ in range(5)]
        write_nyu(part, hands)
        keep(f"nyu-{part}", hands, [280] * 5)
    hands = [blob("icvl", 16, 340, 32001) for _ in range(10)]
    write_icvl("icvl/Training/labels.txt", "201403121135", hands[:5], "\n")
    write_icvl("icvl/Testing/test_seq_1.txt", "test_seq_1", hands[5:7], " \r\r\n")
    write_icvl("icvl/Testing/test_seq_2.txt", "test_seq_2", hands[7:], " \r\r\n")
    keep("icvl-train", hands[:5], [280] * 5, 500)
    keep("icvl-test", hands[5:], [280] * 5, 500)
    hands = [blob("msra", 21, 330, 0) for _ in range(45)]
    for subject in range(9):
        write_msra(f"msra/P{subject}/9", hands[5 * subject :][:2])
        write_msra(f"msra/P{subject}/I", hands[5 * subject + 2 :][:3])
    cubes = np.repeat([200, 200, 200, 180, 180, 180, 170, 160, 150], 5).tolist()
    keep("msra-train", hands[:30] + hands[35:], cubes[:30] + cubes[35:], 3000)
    keep("msra-test", hands[30:35], cubes[30:35], 3000)


def crop(layout, frame, joints, center, cube, a):
    size = a["size"]
    turn = cv2.getRotationMatrix2D(center[:2], a["rotation_mean"], 1)
    frame = cv2.warpAffine(frame, turn, frame.shape[::-1], flags=cv2.INTER_NEAREST)
    places = joints[:, :2] @ turn[:, :2].T + turn[:, 2]
    half = cube * np.array(CAMERAS[layout][:2]) / (2 * center[2])
    low, high = (np.floor(center[:2] + side + 0.5).astype(int) for side in (-half, half))
    window = np.pad(frame, 999)[low[1] + 999 : high[1] + 999, low[0] + 999 : high[0] + 999]
    window[np.abs(window - center[2]) > cube / 2] = 0
    scale = size / max(high - low)
    shape = np.round((high - low) * size / max(high - low)).astype(int)
    left, top = (size - shape) // 2
    image = np.zeros((size, size), np.float32)
    image[top : top + shape[1], left : left + shape[0]] = cv2.resize(
        window, shape, interpolation=cv2.INTER_NEAREST
    )
    image = np.where(image == 0, 1, (image - center[2]) / (cube / 2)).astype(np.float32)
    places = (places - low) * scale + (left, top)
    if a["mirror_chance"]:
        image, places = image[:, ::-1].copy(), places * (-1, 1) + (size - 1, 0)
    zoom = a["scale_range"][0]
    grow = cv2.getRotationMatrix2D([(size - 1) / 2] * 2, 0, zoom)
    image = cv2.warpAffine(image, grow, (size, size), borderValue=1)
    image = np.where(np.abs(image - 1) < 1e-6, 1, image * zoom)
    places = places @ grow[:, :2].T + grow[:, 2]
    visible = [
        bool(0 <= x < size and 0 <= y < size)
        and bool(image[max(y - 4, 0) : y + 4, max(x - 4, 0) : x + 4].mean() < 1 - 1e-6)
        for x, y in np.round(places).astype(int)
    ]
    depths = zoom * (joints[:, 2:] - center[2]) / (cube / 2)
    return image[None], np.hstack([places, depths]), visible


def write_crops(layout, part, args):
    frames = torch.load(f"{layout}-{part}.pt", weights_only=False)
    columns = zip(*(crop(layout, *frame, json.loads(args)) for frame in frames), strict=True)
    tensors = (torch.from_numpy(np.array(column, np.float32)) for column in columns)
    names = ("input", "target", "visible")
    save_file(dict(zip(names, tensors, strict=True)), "expected.safetensors")


def score(layout, file):
    fx, fy, u0, v0 = CAMERAS[layout]
    labels = np.array([frame[1] for frame in torch.load(f"{layout}-test.pt", weights_only=False)])
    found = np.loadtxt(file).reshape(labels.shape)
    first, second = (
        np.stack([(u - u0) * d / fx, (v - v0) * d / fy, d]) for u, v, d in (labels.T, found.T)
    )
    errors = np.linalg.norm(first - second, axis=0)
    return {"mean": errors.mean(), "worst": sorted(errors.max(0)), "last": errors[-1].mean()}


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        sizes = [inputs, outputs // 2, outputs // 2, outputs]
        for n, kernel in enumerate([1, 3, 1], 1):
            self.add_module(f"bn{n}", nn.BatchNorm2d(sizes[n - 1]))
            self.add_module(f"conv{n}", nn.Conv2d(sizes[n - 1], sizes[n], kernel, padding="same"))
        shortcut = [nn.Conv2d(inputs, outputs, 1)] if inputs != outputs else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        y = self.conv2(self.bn2(self.conv1(self.bn1(x).relu())).relu())
        return self.downsample(x) + self.conv3(self.bn3(y).relu())


def holder(**parts):
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


class TriHorn(nn.Module):
    def __init__(self, joints, size, width):
        super().__init__()

        def run(count):
            return nn.Sequential(*(Block(width, width) for _ in range(count)))

        def branch(count, outputs):
            mix = nn.Sequential(nn.Conv2d(width, width, 1), nn.BatchNorm2d(width), nn.ReLU())
            return nn.Sequential(run(count), mix, nn.Conv2d(width, outputs, 1))

        self.conv1, self.bn1 = nn.Conv2d(1, width // 4, 7, padding=3), nn.BatchNorm2d(width // 4)
        self.layer1 = nn.Sequential(Block(width // 4, width // 2))
        self.layer2 = nn.Sequential(Block(width // 2, width))
        self.layer3 = run(1)
        levels = (nn.ModuleList(run(2) for _ in range(count)) for count in (4, 3, 3, 3))
        self.hg = holder(hg=nn.ModuleList(levels))
        self.soft0 = holder(spread=nn.Parameter(torch.ones(1, joints, 1), requires_grad=False))
        self.estimator = holder(
            UVbranch=branch(3, joints),
            AttentionEnhBranch=branch(1, joints),
            DepthBranch=branch(3, width // 4),
            soft=holder(spread=nn.Parameter(torch.rand(1, joints, 1) + 1)),
            Betas=nn.Parameter(torch.rand(1, joints, 1, 1)),
            depth_estimator=nn.Linear(width // 4, 1),
        )
        cells = torch.arange((size // 2) ** 2).view(1, 1, -1)
        self.estimator.register_buffer("Xs", (cells % (size // 2)).float())
        self.estimator.register_buffer("Ys", (cells // (size // 2)).float())

    def hourglass(self, level, x):
        runs = self.hg.hg[level]
        y = runs[1](functional.max_pool2d(x, 2))
        y = runs[2](self.hourglass(level - 1, y) if level else runs[3](y))
        return runs[0](x) + functional.interpolate(y, scale_factor=2)

    def forward(self, x):
        x = functional.max_pool2d(self.layer1(self.bn1(self.conv1(x)).relu()), 2)
        x, e = self.hourglass(3, self.layer3(self.layer2(x))), self.estimator
        position = e.UVbranch(x)
        mixed = torch.lerp(position, e.AttentionEnhBranch(x), e.Betas)
        p, q = ((e.soft.spread * maps.flatten(2)).softmax(2) for maps in (position, mixed))
        depth = e.depth_estimator(torch.einsum("bjn,bcn->bjc", q, e.DepthBranch(x).flatten(2)))
        return torch.stack([2 * (p * e.Xs).sum(2), 2 * (p * e.Ys).sum(2), depth[..., 0]], 2)


def write_network(case):
    case = json.loads(case)
    joints, size = case["args"]["joints"], case["args"]["size"]
    torch.manual_seed(0)
    model = TriHorn(**case["args"])
    settings = argparse.Namespace(model_name="hglass_2_1")
    torch.save({"model": model.state_dict(), "scheduler": {}, "args": settings}, "checkpoint.pt")
    batch = {
        "input": torch.rand(6, 1, size, size),
        "target": torch.rand(6, joints, 3) * torch.tensor([size, size, 0.02]),
        "visible": (torch.rand(6, joints) < 0.7).float(),
        "cube": torch.linspace(150, 280, 6),
    }
    save_file(batch, "batch.safetensors")
    model, batch = model.double(), {name: tensor.double() for name, tensor in batch.items()}
    expected = {"eval.output": model.eval()(batch["input"])}
    expected["train.output"] = output = model.train()(batch["input"])
    units = torch.stack([torch.ones(6), torch.ones(6), batch["cube"] / 2], 1).unsqueeze(1)
    seen = batch["visible"].bool()
    loss = getattr(functional, {"l2": "mse"}.get(case["loss"], case["loss"]) + "_loss")
    expected["train.loss"] = loss((output * units)[seen], (batch["target"] * units)[seen])
    expected["train.loss"].backward()
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            expected[f"grad.{name}"] = parameter.grad
    save_file({k: v.detach().contiguous() for k, v in expected.items()}, "expected.safetensors")


def write_reference(folder, name):
    case = json.loads(Path(folder, "case.json").read_text())["crops"][name]
    f = case["frame"]
    v, u = np.mgrid[: f["height"], : f["width"]]
    a, b = u - f["u0"], v - f["v0"]
    inside = 2 * a * a + b * b + a * b < f["radius"] ** 2
    frame = np.where(inside, f["d0"] + a + 2 * b + (7 * u + 13 * v) % 11, f["wall"])
    frame[(3 * u + 5 * v) % 97 == 0] = 0
    assert frame.sum() == case["frame_sum"]
    joints = load_file(Path(folder, "crop.safetensors"))[f"{name}.frame_joints"].numpy()
    if case["camera"] == "NYU":
        write_nyu("test", [(frame, joints, case["centre"])])
    else:
        write_msra("msra/P6/1", [(frame, joints, None)])
    return case


if __name__ == "__main__":
    commands = {
        "sets": write_sets,
        "crops": write_crops,
        "score": score,
        "network": write_network,
        "reference": write_reference,
    }
    json.dump(commands[sys.argv[1]](*sys.argv[2:]), sys.stdout)
