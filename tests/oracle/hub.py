"""Prints the path of a public model's weights, or null if the hub cannot be reached."""

import json
import sys

from huggingface_hub import hf_hub_download

try:
    path = hf_hub_download(sys.argv[1], "model.safetensors")
except Exception as error:
    print(error, file=sys.stderr)
    path = None
json.dump(path, sys.stdout)
