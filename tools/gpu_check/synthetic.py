"""synthetic FOLDER [IMAGES]: writes data for every recipe, in the layout that the recipe reads."""

import array
import gzip
import io
import json
import math
import random
import struct
import sys
import tarfile
import wave
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

RATE = 16000


def picture(label: int, side: int, channels: int, chance: random.Random) -> bytes:
    """Blocks of grey, with a bright stripe whose place is the label. They compress well."""
    rows = []
    for block_row in range(0, side, 4):
        greys = chance.choices((0, 40, 80, 120), k=side // 4)
        if block_row // 4 == label % 7:
            greys[label // 7 :: 2] = [255] * len(greys[label // 7 :: 2])
        rows.append(b"".join(bytes([grey]) * 4 * channels for grey in greys) * 4)
    return b"".join(rows)


def write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def write_idx(folder: Path, name: str, count: int, chance: random.Random) -> None:
    labels = chance.choices(range(10), k=count)
    images = b"".join(picture(label, 28, 1, chance) for label in labels)
    for kind, content in {
        "images-idx3": struct.pack(">4I", 0x803, count, 28, 28) + images,
        "labels-idx1": struct.pack(">2I", 0x801, count) + bytes(labels),
    }.items():
        write(folder / f"{name}-{kind}-ubyte.gz", gzip.compress(content, 6, mtime=0))


def png(pixels: bytes, width: int, is_deep_grey: bool = False) -> bytes:
    """In 8-bit colour, or in 16-bit grey."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    stride, form = (2 * width, (16, 0)) if is_deep_grey else (3 * width, (8, 2))
    rows = [b"\0" + pixels[at : at + stride] for at in range(0, len(pixels), stride)]
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">2I5B", width, len(rows), *form, 0, 0, 0))
        + chunk(b"IDAT", zlib.compress(b"".join(rows)))
        + chunk(b"IEND", b"")
    )


def write_images(folder: Path, images: int, chance: random.Random) -> None:
    write_idx(folder / "fashion-mnist", "train", images, chance)
    write_idx(folder / "fashion-mnist", "t10k", 32, chance)
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        records = (bytes([label]) + picture(label, 32, 1, chance) * 3 for label in range(10))
        write(folder / f"cifar/{name}.bin", b"".join(records))
    for part, count in {"train": 48, "val": 6}.items():
        for number in range(count):
            file = folder / f"images/{part}/class{number % 3}/{number}.png"
            write(file, png(picture(number % 3, 48, 3, chance), 48))


def write_text(folder: Path, chance: random.Random) -> None:
    words = ["the", "loss", "falls", "while", "a", "model", "learns", "from", "its", "data."]
    for name, count in {"train": 4000, "held_out": 200}.items():
        write(folder / f"text-demo/{name}.txt", " ".join(chance.choices(words, k=count)).encode())
    for name, count in {"train": 4000, "val": 200}.items():
        tokens = array.array("H", chance.choices(range(0, 5000, 50), k=count))
        write(folder / f"tokens/{name}.bin", tokens.tobytes())
    write(folder / "prompt.txt", b"the loss")


def write_language_model(folder: Path, chance: random.Random) -> None:
    """A tiny Llama as transformers saves it, with a token for each letter, and chats for it."""
    shapes = {"embed_tokens": [128, 32], "norm": [32]}
    for layer in ("layers.0", "layers.1"):
        for name in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"{layer}.{name}"] = [32]
        for name in ("q", "k", "v", "o", "gate", "up", "down"):
            shapes[f"{layer}.{'self_attn' if len(name) == 1 else 'mlp'}.{name}_proj"] = [32, 32]
    header, values = {}, b""
    for name, shape in shapes.items():
        numbers = array.array("f", (chance.gauss(0, 0.3) for _ in range(math.prod(shape))))
        halves = array.array("H", numbers.tobytes())[1::2].tobytes()
        place = [len(values), len(values) + len(halves)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": place}
        values += halves
    text = json.dumps(header).encode()
    write(folder / "model.safetensors", struct.pack("<Q", len(text)) + text + values)
    config = {
        "model_type": "llama",
        "vocab_size": 128,
        "tie_word_embeddings": True,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 512,
    }
    write(folder / "config.json", json.dumps(config).encode())
    model = {"type": "BPE", "vocab": {chr(code): code for code in range(128)}, "merges": []}
    write(folder / "tokenizer.json", json.dumps({"model": model}).encode())
    for name, count in {"train": 200, "valid": 20}.items():
        sums = ((chance.randrange(100), chance.randrange(100)) for _ in range(count))
        lines = (json.dumps({"prompt": f"{a} + {b} =", "completion": f" {a + b}"}) for a, b in sums)
        write(folder / f"{name}.jsonl", "\n".join(lines).encode())


def npy(shape: str, values: bytes, kind: str = "|u1") -> bytes:
    header = f"{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}), }}"
    return b"\x93NUMPY\x01\x00\x76\x00" + header.ljust(118).encode() + values


def write_tables(folder: Path, chance: random.Random) -> None:
    rows = [(chance.random(), chance.random()) for _ in range(400)]
    cases = "".join(f"{a},{b},{'malignant' if a > 0.7 else 'benign'}\n" for a, b in rows)
    write(folder / "breast_cancer.csv", f"a,b,diagnosis\n{cases}".encode())
    cases = "".join(f"{a},{b},{a + b}\n" for a, b in rows)
    write(folder / "diabetes.csv", f"a,b,progression\n{cases}".encode())


def write_digits(folder: Path, chance: random.Random) -> None:
    images = [bytes(value // 16 for value in picture(n % 10, 8, 1, chance)) for n in range(500)]
    write(folder / "images.npy", npy("500, 8, 8", b"".join(images)))
    write(folder / "labels.npy", npy("500,", bytes(range(10)) * 50))
    for shard, name in enumerate(["train-0", "train-1", "train-2", "train-3", "held_out"]):
        with tarfile.open(folder / f"{name}.tar", "w") as tar:
            for number in range(100 * shard, 100 * shard + 100):
                members = {"npy": npy("8, 8", images[number]), "cls": b"%d" % (number % 10)}
                for extension, content in members.items():
                    member = tarfile.TarInfo(f"{number}.{extension}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))


def write_masks(folder: Path, chance: random.Random) -> None:
    for part, count in {"train": 48, "val": 4}.items():
        for number in range(count):
            grey = picture(number % 10, 32, 1, chance)
            mask = bytes(255 * (value > 127) for value in grey)
            for kind, values in {"images": grey, "masks": mask}.items():
                pixels = bytes(value for value in values for _ in range(3))
                write(folder / part / kind / f"{number}.png", png(pixels, 32))


def write_events(folder: Path, chance: random.Random) -> None:
    """Calorimeter images, in which an event of class 1 has more jets."""
    labels = bytes(number % 2 for number in range(128))
    energies = array.array("f", bytes(4 * 4096 * len(labels)))
    for number, label in enumerate(labels):
        for cell in chance.sample(range(4096), 10 + 30 * label):
            energies[4096 * number + cell] = chance.randrange(1, 5)
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "events.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("hist.npy", npy("128, 64, 64", energies.tobytes(), "<f4"))
        archive.writestr("y.npy", npy("128,", labels))


def hand(width: int, joints: int, chance: random.Random) -> tuple[list[int], list[list[int]]]:
    """A frame with a sloping slab for a hand, and u, v and d of points on its diagonal."""
    left, top, depth = (chance.randrange(low, low + 40) for low in (100, 60, 400))
    across, down = width // 8, width // 5
    frame = [0] * (width * width * 3 // 4)
    for row in range(down):
        start = (top + row) * width + left
        frame[start : start + across] = range(depth + row // 4, depth + row // 4 + across)
    places = [(across * number // joints, down * number // joints) for number in range(joints)]
    return frame, [[left + x, top + y, depth + x + y // 4] for x, y in places]


def text_line(*points: Sequence[float]) -> str:
    return " ".join(str(number) for point in points for number in point) + "\n"


def write_nyu(folder: Path, chance: random.Random) -> None:
    for part, count in {"train": 24, "test": 4}.items():
        hands = [hand(640, 36, chance) for _ in range(count)]
        for number, (frame, _) in enumerate(hands, 1):
            pixels = bytearray(struct.pack(">307200I", *frame))
            del pixels[::4]
            write(folder / part / f"depth_1_{number:07}.png", png(bytes(pixels), 640))
        centres = "".join(text_line(points[18]) for _, points in hands)
        write(folder / f"center_{part}_refined.txt", centres.encode())
        # A MATLAB 5 file with one array: its flags, shape, name and values, each behind a tag.
        values = [
            each[1][joint][axis] for axis in range(3) for joint in range(36) for each in hands
        ]
        content = struct.pack("<4I6I2I16s", 6, 8, 6, 0, 5, 16, 1, count, 36, 3, 1, 9, b"joint_uvd")
        content += struct.pack(f"<2I{len(values)}d", 9, 8 * len(values), *values)
        header = (
            b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM" + struct.pack("<2I", 14, len(content))
        )
        write(folder / part / "joint_data.mat", header + content)


def write_icvl(folder: Path, chance: random.Random) -> None:
    for name in ("Training/labels", "Testing/test_seq_1", "Testing/test_seq_2"):
        labels = folder / f"{name}.txt"
        lines = ""
        for number in range(24 if name.startswith("Training") else 2):
            frame, points = hand(320, 16, chance)
            file = f"{labels.stem}/image_{number:04}.png"
            write(labels.parent / "Depth" / file, png(struct.pack(">76800H", *frame), 320, True))
            lines += f"{file} {text_line(*points)}"
        write(labels, lines.encode())


def write_msra(folder: Path, chance: random.Random) -> None:
    for subject in range(9):
        lines = "3\n"
        for number in range(3):
            frame, points = hand(320, 21, chance)
            content = struct.pack("<6i76800f", 320, 240, 0, 0, 320, 240, *frame)
            write(folder / f"P{subject}/1/{number:06}_depth.bin", content)
            in_space = ([(u - 160) * d / 241.42, (120 - v) * d / 241.42, -d] for u, v, d in points)
            lines += text_line(*in_space)
        write(folder / f"P{subject}/1/joint.txt", lines.encode())


def voice(length: int, chance: random.Random) -> list[float]:
    """The harmonics of one pitch, swelling a few times a second."""
    pitch, swell = (2 * math.pi * chance.uniform(*hertz) / RATE for hertz in ((100, 300), (1, 3)))
    return [
        0.1 * math.sin(swell * at) ** 2 * sum(math.sin(pitch * n * at) / n for n in range(1, 6))
        for at in range(length)
    ]


def with_noise(samples: list[float], chance: random.Random) -> list[float]:
    return [sample + chance.gauss(0, 0.03) for sample in samples]


def write_wav(file: Path, samples: list[float]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(file), "wb") as output:
        output.setparams((1, 2, RATE, 0, "NONE", ""))
        output.writeframes(array.array("h", (round(32767 * value) for value in samples)).tobytes())


def write_speech(folder: Path, chance: random.Random) -> None:
    for number in range(15):
        write_wav(folder / f"dns/clean/{number}.wav", voice(RATE, chance))
    for parent in ("dns", "speech-demo"):
        write_wav(folder / parent / "noise/hiss.wav", with_noise([0] * RATE, chance))
    echo = [0.9 * chance.uniform(-1, 1) * math.exp(-at / 200) for at in range(1600)]
    write_wav(folder / "dns/impulse_responses/room.wav", echo)
    for name in ("with_reverb", "no_reverb"):
        clean = voice(RATE, chance)
        pairs = folder / "dns/test_set/synthetic" / name
        write_wav(pairs / "clean/0.wav", clean)
        write_wav(pairs / "noisy/0.wav", with_noise(clean, chance))
    for name, numbers in {"train": range(14), "held_out": [14]}.items():
        clips = "".join(f"../dns/clean/{number}.wav\n" for number in numbers)
        write(folder / f"speech-demo/{name}.txt", clips.encode())


def main() -> None:
    folder = Path(sys.argv[1])
    chance = random.Random(0)
    # By default as many as Fashion-MNIST has, so that the benchmark's epochs are as long.
    write_images(folder, int(sys.argv[2]) if sys.argv[2:] else 60000, chance)
    write_text(folder, chance)
    write_speech(folder, chance)
    write_tables(folder / "sklearn-demo", chance)
    write_digits(folder / "sklearn-demo/digits", chance)
    write_masks(folder / "masks", chance)
    write_language_model(folder / "llama", chance)
    write_events(folder, chance)
    write_nyu(folder / "nyu", chance)
    write_icvl(folder / "icvl", chance)
    write_msra(folder / "hands-demo", chance)


if __name__ == "__main__":
    main()
