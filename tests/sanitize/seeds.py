"""Writes valid files for the fuzzer to start from: seeds.py CORPUS BUILD."""

import argparse
import gzip
import io
import json
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

corpus, build = Path(sys.argv[1]), Path(sys.argv[2])
source = Path(__file__).parents[2]
parsers = ("stamp", "pickle", "torch", "safetensors", "manifest", "idx", "exif", "tokens", "config")
for parser in (*parsers, "pt2", "graph", "array", "csv", "shard", "tokenizer"):
    (corpus / parser).mkdir(parents=True, exist_ok=True)

shutil.copy(build / "tests/odd/good.so", corpus / "stamp")
shutil.copytree(source / "configs/train", corpus / "config", dirs_exist_ok=True)

grid = torch.arange(12.0).view(3, 4)
tensors = {
    "a": grid,
    "half": grid.half(),
    "none": torch.empty(0),
    "one": torch.tensor(1),
    "u16": grid.to(torch.uint16),
}
save_file(tensors, corpus / "safetensors/seed")
tagged = grid.clone()
tagged.note = "with an attribute"
saved = {
    "model": {
        **tensors,
        "view": grid.t()[1:],
        "parameter": torch.nn.Parameter(grid),
        "tagged": tagged,
    },
    "other": [np.float32(1), argparse.Namespace(big=2**40), {1}, None],
}
torch.save(saved, corpus / "torch/legacy", _use_new_zipfile_serialization=False)
for protocol in (2, 5):
    torch.save(saved, corpus / f"torch/{protocol}.pt", pickle_protocol=protocol)
    with zipfile.ZipFile(corpus / f"torch/{protocol}.pt") as archive:
        (corpus / f"pickle/{protocol}").write_bytes(archive.read(f"{protocol}/data.pkl"))

images = struct.pack(">4I", 0x803, 4, 2, 2) + bytes(range(16))
(corpus / "idx/images").write_bytes(images)
(corpus / "idx/images.gz").write_bytes(gzip.compress(images))
(corpus / "idx/labels").write_bytes(struct.pack(">2I", 0x801, 4) + bytes(4))

np.save(corpus / "tokens/seed.npy", np.ones((2, 3), np.uint16))
(corpus / "tokens/llmc").write_bytes(struct.pack("<3I", 20240520, 1, 5))

np.save(corpus / "array/seed.npy", np.asfortranarray(np.ones((2, 3), ">f4")))
shutil.copy(corpus / "safetensors/seed", corpus / "array")
(corpus / "csv/plain").write_text('a,b,y\n1.5,"x\n""z""",0\n"1,234.5",NA,true\n')
(corpus / "csv/sheet").write_text(
    "\ufeffsep=;\r\nTitle;\r\n\r\nA;Y\r\n1 234,5;12%\r\n;\r\n", "utf-8"
)
members = {
    "0.json": b'{"a": {"b": [[1, 2.5], [true, 4]]}}',
    "0.cls": b"3\n",
    "1.npy": (corpus / "array/seed.npy").read_bytes(),
}
packed = io.BytesIO()
with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as tar:
    for name, content in members.items():
        member = tarfile.TarInfo(name)
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
(corpus / "shard/seed").write_bytes(packed.getvalue()[:4096])

vocabulary = {piece: n for n, piece in enumerate(["a", "b", "ab", "▁", "Ġ", "<0x63>", "?"])}
byte_level = {"type": "ByteLevel", "add_prefix_space": True}
metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
split = {"type": "Split", "pattern": {"Regex": r"[^\s]+|\p{N}{1,3}"}, "behavior": "Isolated"}
for name, stage in {"bytes": byte_level, "pieces": metaspace}.items():
    tokenizer = {
        "added_tokens": [{"id": 7, "content": "<s>", "normalized": True, "lstrip": True}],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, stage]},
        "decoder": stage,
        "model": {
            "vocab": vocabulary,
            "merges": ["a b"],
            "unk_token": "?",
            "byte_fallback": name == "pieces",
        },
    }
    (corpus / "tokenizer" / name).write_text(json.dumps(tokenizer) + "\0abab c <s> é 12", "utf-8")

exif = Image.Exif()
exif[0x0112] = 6
Image.new("L", (1, 1)).save(corpus / "exif/seed", "JPEG", exif=exif)

sys.path[:0] = [str(source / "tests/oracle"), str(source / "tools/python")]
import trainer_cpp  # noqa: E402
from architectures import FEATURES  # noqa: E402

for name in ("cnn/plain", "odd/plain"):
    case = FEATURES[name]()
    file = corpus / f"pt2/{name[:3]}.pt2"
    example = {key: tensor[:2] for key, tensor in case.inputs.items()}
    trainer_cpp.export(case.model, (), file, kwargs=example, free_dims=[0, 1])
    with zipfile.ZipFile(file) as archive:
        records = [
            archive.read(f"model/{record}.json")
            for record in (
                "models/model",
                "data/weights/model_weights_config",
                "data/constants/model_constants_config",
            )
        ]
    (corpus / f"graph/{name[:3]}").write_bytes(b"[" + b",".join(records) + b"]")

with tempfile.TemporaryDirectory() as run:
    config = source / "configs/train/fashion_mnist_mlp.toml"
    command = [build / "bin/trainer", "-C", config, "-o", run, "--set", "trainer.train.max_steps=1"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    shutil.copy(Path(run, "checkpoints/latest/manifest.json"), corpus / "manifest")
    shutil.copy(Path(run, "config.toml"), corpus / "config")
