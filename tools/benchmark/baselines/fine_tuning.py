"""The Python side of tools/bench --fine-tune. Each command prints its result as JSON."""

import inspect
import json
import os
import random
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 512
# A token, its target and its position.
Row = list[tuple[int, int, int]]


def write_chats(count: str) -> None:
    """Questions about Python's library, which its own docstrings answer."""
    chats = []
    for name in (
        "os",
        "math",
        "statistics",
        "inspect",
        "socket",
        "codecs",
        "ast",
        "operator",
        "time",
        "shutil",
        "logging",
        "random",
    ):
        for member, function in inspect.getmembers(import_module(name), inspect.isroutine):
            if 0 < len(answer := inspect.getdoc(function) or "") < 800:
                turns = {"user": f"What does {name}.{member} do?", "assistant": answer}
                messages = [{"role": role, "content": text} for role, text in turns.items()]
                chats.append(json.dumps({"messages": messages}) + "\n")
    random.Random(0).shuffle(chats)
    Path("valid.jsonl").write_text("".join(chats[:40]))
    Path("train.jsonl").write_text("".join(chats[40:][: int(count)]))


def write_text(size: str) -> None:
    """Python's own sources, with a line of CJK and emoji after every 400 characters."""
    chance = random.Random(0)
    files = sorted(Path(os.__file__).parent.glob("*.py"))
    code = "".join(file.read_text(encoding="utf-8") for file in files)
    with Path("mixed.txt").open("wb") as file:
        while file.tell() < int(size):
            first = chance.randrange(len(code))
            other = "".join(chr(chance.randrange(0x4E00, 0x5200)) for _ in range(30))
            file.write(f"{code[first : first + 400]}{other}\u3000\U0001f600\n".encode())


def tokenize(model: str) -> float:
    """The library's fastest way: pieces on all cores, without offsets."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(model)
    text = Path("mixed.txt").read_text(encoding="utf-8")
    pieces = [text[first : first + 10_000] for first in range(0, len(text), 10_000)]
    started = time.perf_counter()
    tokenizer.encode_batch_fast(pieces)
    return time.perf_counter() - started


def packed_rows(tokenizer: Any, file: str) -> list[Row]:
    """Each chat goes into the fullest row that has room, as in text.Tokens."""
    rows: list[Row] = []
    for line in Path(file).read_text().splitlines():
        messages = json.loads(line)["messages"]
        tokens = tokenizer.apply_chat_template(messages)["input_ids"]
        prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True)
        targets = [-100] * (len(prompt["input_ids"]) - 1)
        targets += [*tokens[len(targets) + 1 : -1], -100]
        piece = list(zip(tokens, targets, range(CONTEXT), strict=False))
        if roomy := [row for row in rows if len(row) + len(piece) <= CONTEXT]:
            max(roomy, key=len).extend(piece)
        else:
            rows.append(piece)
    return [row + [(0, -100, place) for place in range(CONTEXT - len(row))] for row in rows]


def train(precision: str) -> dict[str, float]:
    """The recipe smollm2_lora as a plain loop, which takes less time and memory than Trainer."""
    import peft
    import torch
    import transformers

    torch.manual_seed(0)
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]
    base = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
    model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj", "v_proj"]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    rows, held_out = (
        torch.tensor(packed_rows(tokenizer, f"{name}.jsonl")) for name in ("train", "valid")
    )
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=0.0005)

    def summed_loss(batch: torch.Tensor) -> torch.Tensor:
        tokens, targets, positions = batch.unbind(2)
        logits = model(tokens, position_ids=positions, use_cache=False).logits
        return torch.nn.functional.cross_entropy(
            logits.float().flatten(0, 1), targets.flatten(), reduction="sum"
        )

    model.train()
    started = time.perf_counter()
    for batch in torch.split(rows[torch.randperm(len(rows))], 2):
        (summed_loss(batch) / (batch[..., 1] >= 0).sum()).backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        optimizer.zero_grad()
    rate = len(rows) / (time.perf_counter() - started)
    model.eval()
    with torch.no_grad():
        total = sum(float(summed_loss(batch)) for batch in torch.split(held_out, 2))
    model.save_pretrained("adapter")
    return {"rate": rate, "loss": total / int((held_out[..., 1] >= 0).sum())}


if __name__ == "__main__":
    commands: list[Callable[[str], object]] = [write_chats, write_text, tokenize, train]
    (command,) = (function for function in commands if function.__name__ == sys.argv[1])
    print(json.dumps(command(sys.argv[2])))
