"""exported.py FILE...: runs each exported model on random batches of 1 and 7.

For a file F and a size N, it writes F.N.in and F.N.out as safetensors. The first is what the model
itself gets, so it has the scaling of a table of numbers. It prints the metadata.
"""

import json
import sys
import warnings

import torch
from safetensors.torch import save_file

LENGTH = 9


def load(file):
    if file.endswith(".onnx"):
        import onnxruntime

        session = onnxruntime.InferenceSession(file)

        def run(inputs):
            names = [output.name for output in session.get_outputs()]
            assert names == json.loads(metadata["outputs"])
            results = session.run(names, {name: value.numpy() for name, value in inputs.items()})
            return tuple(map(torch.from_numpy, results))

        metadata = session.get_modelmeta().custom_metadata_map
        return run, metadata
    metadata = dict.fromkeys(["inputs", "outputs", "class_names", "preprocessing"], "")
    if file.endswith(".pt2"):
        module = torch.export.load(file, extra_files=metadata).module()
        return lambda inputs: module(*inputs.values()), metadata
    module = torch.jit.load(file, _extra_files=metadata)
    return lambda inputs: module(**inputs), metadata


def random_input(entry, batch):
    shape = [
        {"batch": batch}.get(size, LENGTH) if isinstance(size, str) else size
        for size in entry["shape"]
    ]
    return torch.randint(50, shape) if entry["dtype"] == "int64" else torch.rand(shape)


def scaled(inputs, preprocessing):
    if not preprocessing:
        return inputs
    features = json.loads(preprocessing)["features"]
    mean, variance = torch.tensor([[each["mean"], each["variance"]] for each in features]).T
    return {"input": (inputs["input"] - mean) / variance.sqrt()}


warnings.simplefilter("ignore")
torch.manual_seed(0)
torch.set_grad_enabled(False)
found = {}
for file in sys.argv[1:]:
    run, metadata = load(file)
    found[file] = {
        key: json.loads(metadata.get(key) or "null") for key in ("inputs", "outputs", "class_names")
    }
    for batch in (1, 7):
        inputs = {entry["name"]: random_input(entry, batch) for entry in found[file]["inputs"]}
        save_file(scaled(inputs, metadata.get("preprocessing")), f"{file}.{batch}.in")
        results = run(inputs)
        results = [results] if isinstance(results, torch.Tensor) else results
        outputs = zip(found[file]["outputs"], results, strict=True)
        save_file(
            {name: value.contiguous().clone() for name, value in outputs}, f"{file}.{batch}.out"
        )
print(json.dumps(found))
