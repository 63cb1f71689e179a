"""speed.py [ROUNDS]: times the benchmark's models as C++ and as imported from Python.

It also compares the imported model's peak memory with that of the same training in eager PyTorch.
Run it in tools/shell, with a Python that has torch, and with nothing else running.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).absolute().parents[2] / "tools"
sys.path.insert(0, str(TOOLS))

IMAGES = """
train_dataset = { path = "std.RandomData", args = { shape = [1, 28, 28], size = 100000000 } }
loss_function.path = "std.cross_entropy"
"""
TOKENS = """
train_dataset = { path = "text.Tokens", args = { files = ["tokens.bin"], context = 256 } }
loss_function = { path = "std.cross_entropy", args.class_dim = -1 }
trainer.path = "text.LanguageModel"
"""
# The data, the C++ model, the batch size, and the steps of one window.
WORKLOADS = {
    "mlp": (IMAGES, "path = 'vision.MLP'", 64, 400),
    "cnn": (IMAGES, "path = 'vision.CNN', args = { channels = [32, 64], dropout = 0 }", 128, 8),
    "gpt": (TOKENS, "path = 'text.GPT'", 8, 1),
}
WINDOWS = 8


def in_python(name):
    """Exports the model, or with a second argument trains it."""
    import torch
    import trainer_cpp
    from benchmark.baselines.tasks import TASKS

    class Logits(TASKS[name]):
        def forward(self, batch):
            if name == "gpt":
                stream = self.ln_f(self.h(self.wte(batch) + self.wpe.weight))
                return torch.nn.functional.linear(stream, self.wte.weight)
            if name == "cnn":
                return self.classifier(self.features(batch).flatten(1))
            return self.layers(batch.flatten(1))

    model, rows = Logits(), WORKLOADS[name][2]
    batch = torch.randint(256, (rows, 256)) if name == "gpt" else torch.rand(rows, 1, 28, 28)
    if len(sys.argv) == 2:
        trainer_cpp.export(model, batch, f"{name}.pt2", free_dims=[0])
        return
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(WINDOWS):
        logits = model(batch).flatten(0, -2)
        torch.nn.functional.cross_entropy(logits, torch.randint(10, (len(logits),))).backward()
        del logits
        optimizer.step()
        optimizer.zero_grad()


def peak_mb(command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_maxrss / 1024


def train(name, model):
    """Returns the samples per second of the median window, and the peak memory."""
    data, _, rows, steps = WORKLOADS[name]
    Path("train.toml").write_text(f"{data}\nmodel = {{ {model} }}")
    run = Path(tempfile.mkdtemp(dir="."))
    keys = [
        f"train_dataset.dataloader={{ batch_size = {rows}, num_workers = 0, drop_last = true }}",
        f"trainer.train={{ max_steps = {WINDOWS * steps}, log_interval = {steps} }}",
    ]
    peak = peak_mb(["trainer", "-C", "train.toml", "-o", run, *(f"--set={key}" for key in keys)])
    lines = (run / "metrics.jsonl").read_text().splitlines()[1:]
    return statistics.median(json.loads(line)["samples_per_second"] for line in lines), peak


def main(rounds):
    script = [sys.executable, Path(__file__).absolute()]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("tokens.bin").write_bytes(
            bytes(b for token in os.urandom(1 << 17) for b in (token, 0))
        )
        print("model | C++ step, ms | imported / C++ | imported, MB | eager Python, MB")
        for name, (_, own, rows, _) in WORKLOADS.items():
            subprocess.run([*script, name], check=True)
            imported = f"path = 'pytorch.Model', args.file = '{name}.pt2'"
            pairs = [(train(name, own), train(name, imported)) for _ in range(rounds)]
            step = 1000 * rows / statistics.median(first[0] for first, _ in pairs)
            ratio = statistics.median(first[0] / second[0] for first, second in pairs)
            peak, eager = max(second[1] for _, second in pairs), peak_mb([*script, name, "train"])
            print(f"{name} | {step:.3g} | {ratio:.3f} | {peak:.0f} | {eager:.0f}", flush=True)


if len(sys.argv) > 1 and sys.argv[1] in WORKLOADS:
    in_python(sys.argv[1])
else:
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 7)
