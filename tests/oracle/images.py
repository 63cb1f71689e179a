"""What Pillow and torchvision compute, in files for the vision plugin's tests.

images.py files                  writes images/ of every kind, and expected.safetensors
images.py resnet DEPTH [WEIGHTS] writes inputs.safetensors and expected.safetensors, and without
                                 WEIGHTS, random ones in weights.safetensors
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image, ImageOps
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

    folder = Path("images/only")
    folder.mkdir(parents=True)
    inputs = []
    for name, (image, options) in sorted(kinds.items()):
        image.save(folder / name, **options)
        if name == "deep.png":
            seen = torch.from_numpy(deep / 65535).float().expand(3, -1, -1)
        else:
            seen = ImageOps.exif_transpose(Image.open(folder / name)).convert("RGB")
        seen = functional.center_crop(functional.resize(seen, 24), 20)
        inputs.append(seen if name == "deep.png" else functional.to_tensor(seen))
    save_file({"input": torch.stack(inputs)}, "expected.safetensors")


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
    write_files() if sys.argv[1] == "files" else write_resnet(*sys.argv[2:])
    print("null")
