"""What Pillow and torchvision compute, in files for the vision plugin's tests.

images.py files                  writes images/ of every kind, and expected.safetensors
images.py twins                  writes JPEG files in images/, and their pixels as PNG in twins/
images.py damaged                writes images/ that are damaged or no single image, and lists them
images.py names FILE             prints the class names of an export, and adds litter to a zip
images.py resnet DEPTH [WEIGHTS] writes inputs.safetensors and expected.safetensors, and without
                                 WEIGHTS, random ones in weights.safetensors
"""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image, ImageOps
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torchvision.transforms import functional


def write_files():
    y, x = np.mgrid[0:37, 0:50]
    planes = np.stack([5 * x, 6 * y, 128 + 100 * np.sin((x + 2 * y) / 6)], 2)
    colour = Image.fromarray(planes.astype(np.uint8))
    translucent = colour.convert("RGBA")
    translucent.putalpha(Image.fromarray((4 * x).astype(np.uint8)))
    deep = (1300 * x + y).astype(np.uint16)
    kinds = {
        "colour.png": (colour, {}),
        "grey.png": (colour.convert("L"), {}),
        "bits.png": (colour.convert("1"), {}),
        "palette.png": (colour.quantize(16), {"transparency": 0}),
        "alpha.png": (translucent, {}),
        "grey alpha.png": (translucent.convert("LA"), {}),
        "deep.png": (Image.fromarray(deep), {}),
        "grey.JPG": (colour.convert("L"), {}),
        "progressive.jpeg": (colour, {"progressive": True}),
        "inks.jpg": (colour.convert("CMYK"), {}),
        "really a png.jpg": (colour, {"format": "PNG"}),
    }
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x010F], exif[0x0112] = "a maker", orientation
        kinds[f"turned {orientation}.jpg"] = (colour, {"exif": exif})
    kinds["turned.png"] = (colour, {"exif": exif})
    kinds |= {
        "colour.bmp": (colour, {}),
        "grey.bmp": (colour.convert("L"), {}),
        "bits.bmp": (colour.convert("1"), {}),
        "palette.bmp": (colour.quantize(16), {}),
        "alpha.bmp": (translucent, {}),
        "lossy.webp": (colour, {}),
        "alpha.webp": (translucent, {"lossless": True, "exact": True}),
        "turned.webp": (colour, {"exif": exif}),
        "colour.tif": (colour, {"compression": "tiff_lzw", "strip_size": 1000}),
        "alpha.tiff": (translucent, {}),
        "bits.tif": (colour.convert("1"), {"compression": "group4"}),
        "palette.tif": (colour.quantize(16), {}),
        "inks.tif": (colour.convert("CMYK"), {}),
        "jpeg.tif": (colour, {"compression": "jpeg"}),
        "deep.tif": (Image.fromarray(deep), {}),
        "turned.tif": (colour, {"tiffinfo": {0x0112: 6}}),
        "turned palette.tif": (colour.quantize(16), {"tiffinfo": {0x0112: 3}}),
    }

    folder = Path("images/only")
    folder.mkdir(parents=True)
    inputs = []
    for name, (image, options) in sorted(kinds.items()):
        image.save(folder / name, **options)
        if name.startswith("deep"):
            seen = torch.from_numpy(deep / 65535).float().expand(3, -1, -1)
        else:
            seen = ImageOps.exif_transpose(Image.open(folder / name)).convert("RGB")
        seen = functional.center_crop(functional.resize(seen, 24), 20)
        inputs.append(seen if name.startswith("deep") else functional.to_tensor(seen))
    save_file({"input": torch.stack(inputs)}, "expected.safetensors")


def write_twins():
    y, x = np.mgrid[0:211, 0:317]
    planes = np.stack([0.8 * x, 1.2 * y, 128 + 100 * np.sin(x / 17) * np.cos(y / 23)], 2)
    noise = np.random.default_rng(0).normal(0, 20, planes.shape)
    photo = Image.fromarray((planes + noise).clip(0, 255).astype(np.uint8))
    for folder in ("images/only", "twins/only"):
        Path(folder).mkdir(parents=True)
    for number in range(96):
        exif = Image.Exif()
        exif[0x0112] = 1 + number % 8
        file = f"images/only/{number:02}.jpg"
        image = photo.convert("L") if number % 7 == 0 else photo
        image.save(file, exif=exif, subsampling=number % 3, progressive=number % 5 == 0)
        upright = ImageOps.exif_transpose(Image.open(file))
        upright.save(f"twins/only/{number:02}.png", compress_level=0)


def write_damaged():
    """Files of which a decoder could give a part, or something else."""
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    folder = Path("images/only")
    folder.mkdir(parents=True)
    noise.save(folder / "whole.png")
    kinds = {"jpg": {"progressive": True}, "png": {}, "bmp": {}, "webp": {}, "tif": {}}
    for extension, options in kinds.items():
        noise.save(f"whole.{extension}", **options)
        whole = Path(f"whole.{extension}").read_bytes()
        for share in (30, 60, 95):
            (folder / f"cut {share}.{extension}").write_bytes(whole[: len(whole) * share // 100])
    # libjpeg reports only its first warning, and stray bytes give a harmless one.
    noise.save("plain.jpg")
    stray = Path("plain.jpg").read_bytes().replace(b"\xff\xda", b"junk\xff\xda", 1)
    (folder / "whole with stray bytes.jpg").write_bytes(stray)
    (folder / "cut with stray bytes.jpg").write_bytes(stray[:-500])
    plain = Path("plain.jpg").read_bytes()
    for share in (30, 95):
        (folder / f"plain cut {share}.jpg").write_bytes(plain[: len(plain) * share // 100])
    (folder / "zeros.jpg").write_bytes(plain[:-200] + bytes(4000))
    for codec, image in {"jpeg": noise, "group4": noise.convert("1")}.items():
        image.save("strips.tif", compression=codec)
        strips = Path("strips.tif").read_bytes()
        end = b"\xff\xd9" if codec == "jpeg" else bytes(100)
        (folder / f"{codec}.tif").write_bytes(strips[:500] + end + strips[500 + len(end) :])
    bitmap = Path("whole.bmp").read_bytes()
    (folder / "16 bits.bmp").write_bytes(
        bitmap[:28] + b"\x10" + bitmap[29:34] + bytes(4) + bitmap[38:]
    )
    others = {"save_all": True, "append_images": [noise.rotate(90)]}
    noise.save(folder / "pages.tif", **others)
    noise.save(folder / "animation.webp", **others)
    noise.convert("F").save(folder / "reals.tif")
    noise.save(folder / "really a gif.png", format="GIF")
    return sorted(file.name for file in folder.iterdir())


def read_names(file):
    if file.endswith(".pt"):
        assert all(map(torch.is_tensor, torch.load(file, weights_only=True).values()))
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("__MACOSX/._archive", "as when it is zipped again")
            return json.loads(archive.read("archive/extra/class_names"))
    return json.loads(safe_open(file, "pt").metadata()["class_names"])


@torch.no_grad()
def write_resnet(depth, weights=None):
    model = getattr(torchvision.models, f"resnet{depth}")()
    inputs = torch.randn(3, 3, *([224, 224] if weights else [49, 64]))
    if weights:
        model.load_state_dict(load_file(weights))
    else:
        # One pass makes BatchNorm's statistics fit its inputs.
        for module in model.modules():
            module.momentum = 1.0
        model(torch.randn(8, 3, 49, 64))
        save_file(model.state_dict(), "weights.safetensors")
    save_file({"input": inputs}, "inputs.safetensors")
    save_file({"output": model.eval()(inputs)}, "expected.safetensors")


if __name__ == "__main__":
    torch.manual_seed(0)
    commands = {
        "files": write_files,
        "twins": write_twins,
        "damaged": write_damaged,
        "names": read_names,
        "resnet": write_resnet,
    }
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
