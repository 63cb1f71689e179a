"""Runs trainer beside transformers, PEFT and lm-eval, and prints how far their results differ.

fine_tuning.py CHECK [HUB_NAME]   CHECK is one of the functions in CHECKS

Without a hub name it makes small random models. It prints null if the hub cannot be reached.
"""

import contextlib
import copy
import csv
import json
import random
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from tokenizers.trainers import BpeTrainer
from transformers import AutoModelForCausalLM, AutoTokenizer

WORDS = ["the", "a", "red", "cold", "river", "stone", "bird", "sings", "falls", "under", "over"]
WORDS += ["naïve", "声音", "42", "It's"]
CHATML = (
    "{% for m in messages %}{% if loop.first and m['role'] != 'system' %}"
    "{{ '<|im_start|>system\\nUse \\\\box{} + be brief.<|im_end|>\\n' }}{% endif %}"
    "{{ '<|im_start|>' + m['role'] + '\\n' + m['content'] + '<|im_end|>' + '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
chance = random.Random(0)


def words(least=2, most=7):
    return " ".join(chance.choices(WORDS, k=chance.randint(least, most)))


def small_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = BpeTrainer(
        vocab_size=300, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([words() for _ in range(200)], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=special[0], chat_template=CHATML
    )


def small_model(kind):
    """Writes a folder named after the kind. Llama's is in bf16 and in shards."""
    sizes = {"vocab_size": 300, "hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"max_position_embeddings": 256, "bos_token_id": 0, "eos_token_id": 0}
    llama = sizes | {"intermediate_size": 40, "num_key_value_heads": 2}
    rope = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    rope |= {"original_max_position_embeddings": 64, "rope_theta": 500.0}
    config = {
        "gpt2": lambda: transformers.GPT2Config(**sizes),
        "llama": lambda: transformers.LlamaConfig(
            **llama,
            head_dim=8,
            rope_parameters=rope,
            attention_bias=True,
            mlp_bias=True,
            tie_word_embeddings=True,
        ),
        "mistral": lambda: transformers.MistralConfig(**llama, sliding_window=5),
        "qwen2": lambda: transformers.Qwen2Config(
            **llama,
            use_sliding_window=True,
            sliding_window=4,
            max_window_layers=1,
            rope_parameters={"rope_type": "linear", "factor": 2.0, "rope_theta": 1e6},
        ),
    }[kind]()
    model = AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    if kind == "llama":
        model.to(torch.bfloat16).save_pretrained(kind, max_shard_size="15KB")
    else:
        model.save_pretrained(kind)
    small_tokenizer().save_pretrained(kind)
    return kind


def load(name):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


def trainer(*arguments):
    subprocess.run(["trainer", *map(str, arguments)], check=True, stdout=sys.stderr)


def configure(name, rest, lora=None):
    """Writes run.toml, and returns a name for a run's folder."""
    model = f'{{ path = "text.Pretrained", args = {{ model = "{name}", dropout = 0 }} }}'
    if lora:
        model = f'{{ path = "std.LoRA", args = {{ model = {model}, {lora} }} }}'
    Path("run.toml").write_text(
        f'''model = {model}
        tokenizer.model = "{name}"
        trainer.path = "text.LanguageModel"
        trainer.args = {{ temperature = 0, new_tokens = 8 }}
        trainer.train.log_interval = 1
        train_dataset.path = "text.Tokens"
        train_dataset.dataloader = {{ batch_size = 2, shuffle = false }}
        {rest}'''
    )
    return f"run-{len(list(Path().glob('run-*')))}"


LOSS = 'loss_function = { path = "std.cross_entropy", args.class_dim = -1 }\n'
TAP = 'loss_function.path = "probe.Tap"\n' + LOSS.replace(
    "loss_function", "loss_function.args.loss"
)


def write_lines(file, records):
    Path(file).write_text("".join(json.dumps(record) + "\n" for record in records))


def lines_of(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def distance(first, second):
    return (first - second).abs().max().item()


@torch.no_grad()
def logits(name):
    """Logits, greedy generation, and the exported folder after a step."""
    model, file = load(name), Path(name, "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(file)) if file.exists() else Tokenizer.from_pretrained(name)
    tokens = torch.randint(model.config.vocab_size, (1, 201))
    tokens.numpy().astype("<u2").tofile("train.bin")
    data = 'train_dataset.args = { files = ["train.bin"], context = 200 }\n'
    run = configure(name, TAP + data + "optimizer = { path = 'std.SGD', lr = 0.001 }")
    trainer("-C", "run.toml", "-o", run)
    ours = torch.load(f"{run}/tap-0.pt", weights_only=False)["output"]

    Path("prompt.txt").write_text(prompt := "the red river falls under")
    trainer("-C", "run.toml", "--predict", "prompt.txt", "-o", f"{run}/out")
    start = torch.tensor([tokenizer.encode(prompt).ids])
    greedy = model.generate(start, max_new_tokens=8, do_sample=False)[0].tolist()
    written = Path(f"{run}/out/prompt.txt").read_bytes().decode(errors="replace")

    trainer("--export", run, "-o", f"{run}/exported/")
    exported, report = AutoModelForCausalLM.from_pretrained(
        f"{run}/exported", output_loading_info=True
    )
    with torch.enable_grad():
        scores = model(tokens[:, :-1]).logits
        torch.nn.functional.cross_entropy(scores[0], tokens[0, 1:]).backward()
    torch.optim.SGD(model.parameters(), lr=0.001).step()
    pairs = zip(model.parameters(), exported.parameters(), strict=True)
    return {
        "logits": distance(ours, scores),
        "generated": [written, tokenizer.decode(greedy)],
        "exported": max(distance(*pair) for pair in pairs),
        "problems": sorted(str(key) for keys in report.values() for key in keys),
        "has_tokenizer": len(AutoTokenizer.from_pretrained(f"{run}/exported"))
        >= tokenizer.get_vocab_size(),
    }


def lora(name):
    """Ten steps from PEFT's own start, and then both kinds of export."""
    import peft

    base = load(name)
    targets = (
        ["c_attn", "c_fc"]
        if base.config.model_type == "gpt2"
        else ["q_proj", "v_proj", "down_proj"]
    )
    model = peft.get_peft_model(
        base, peft.LoraConfig(r=4, lora_alpha=12, target_modules=targets)
    ).eval()
    tokens = torch.randint(300, (20 * 24 + 1,))
    tokens.numpy().astype("<u2").tofile("train.bin")
    rest = LOSS + 'train_dataset.args = { files = ["train.bin"], context = 24 }\n'
    rest += "optimizer = { path = 'std.AdamW', lr = 0.0005 }\n"
    model.save_pretrained(start := f"start-{Path(name).name}")
    run = configure(name, rest, f"rank = 4, alpha = 12, targets = {targets}, adapter = '{start}'")
    trainer("-C", "run.toml", "-o", run)

    # Adam magnifies rounding, so in fp32 the reference would have an error of its own.
    model.double()
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=0.0005)
    batches = tokens[:-1].view(10, 2, 24), tokens[1:].view(10, 2, 24)
    losses = []
    for inputs, wanted in zip(*batches, strict=True):
        loss = torch.nn.functional.cross_entropy(
            model(inputs).logits.flatten(0, 1), wanted.flatten()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    ours = [line["loss"] for line in lines_of(f"{run}/metrics.jsonl")]

    trainer("--export", run, "--adapter", "-o", f"{run}/adapter")
    trainer("--export", run, "-o", f"{run}/merged")
    with torch.no_grad():
        expected = model(inputs).logits
        adapted = peft.AutoPeftModelForCausalLM.from_pretrained(
            f"{run}/adapter", dtype=torch.float32
        )
        return {
            "losses": distance(torch.tensor(ours, dtype=float), torch.tensor(losses, dtype=float)),
            "learnt": distance(load(name)(inputs).logits, expected),
            "adapter": distance(adapted.eval()(inputs).logits, expected),
            "merged": distance(load(f"{run}/merged")(inputs).logits, expected),
        }


def tied(_):
    """LoRA where the embedding is also the output layer, built here and imported."""
    import peft

    name = small_model("llama")
    tokens = torch.randint(300, (2, 25))
    tokens.numpy().astype("<u2").tofile("train.bin")
    inputs = tokens[:, :-1]
    plain = load(name)
    plain.config.use_cache = False
    free = ({0: torch.export.Dim.AUTO},)
    torch.export.save(torch.export.export(plain, (inputs,), dynamic_shapes=free), "llama.pt2")
    imported = (
        "model.args.model={ inherit = false, path = 'pytorch.Model', args.file = 'llama.pt2' }"
    )
    rest = (
        LOSS + 'train_dataset.args = { files = ["train.bin"], context = 24 }\noptimizer.lr = 0.01'
    )
    result = {}
    for kind, flags in {"built": [], "imported": ["--set", imported]}.items():
        run = configure(name, rest, "also_train = ['embed_tokens']")
        trainer("-C", "run.toml", "-o", run, *flags)
        trainer("--export", run, "--adapter", "-o", f"{run}/adapter")
        trainer("--export", run, "-o", f"{run}/merged.safetensors")
        merged = load(name)
        merged.load_state_dict(load_file(f"{run}/merged.safetensors"), strict=False)
        adapted = peft.PeftModel.from_pretrained(load(name), f"{run}/adapter")
        result[kind] = distance(adapted(inputs).logits, merged(inputs).logits)

    def complaint(*arguments):
        return subprocess.run(["trainer", *arguments], capture_output=True, text=True).stderr

    configure(name, rest, "targets = ['lm_head']")
    result["tied target"] = complaint("-C", "run.toml", "--dry-run", "--set", imported)
    run = configure(name, rest, "rank = 2")
    trainer("-C", "run.toml", "-o", run, "-P", "run-0/merged.safetensors")
    result["other base"] = complaint("--export", run, "--adapter", "-o", f"{run}/adapter")
    return result


@torch.no_grad()
def records(name):
    """The loss of each kind of record, packed and padded, and answers to a conversation."""
    model, tokenizer = load(name), AutoTokenizer.from_pretrained(name)

    def chat(messages, prompts=False):
        return tokenizer.apply_chat_template(messages, add_generation_prompt=prompts)["input_ids"]

    examples, rows = [], []
    for number in range(12):
        text, answer = words(), " " + words()
        tokens = [*tokenizer(text + answer).input_ids, tokenizer.eos_token_id]
        skipped = len(tokenizer(text).input_ids)
        rows += [{"text": text + answer}, {"prompt": text, "completion": answer}]
        examples += [(tokens, tokens), (tokens, [-100] * skipped + tokens[skipped:])]
        roles = ["system"] * (number % 2) + ["user", "assistant"] * (1 + number % 3)
        messages = [{"role": role, "content": words()} for role in roles]
        tokens = chat(messages)
        labels = [-100] * len(tokens)
        for turn in (n for n, role in enumerate(roles) if role == "assistant"):
            answered = slice(len(chat(messages[:turn], True)), len(chat(messages[: turn + 1])) - 1)
            labels[answered] = tokens[answered]
        rows.append({"messages": messages})
        examples.append((tokens, labels))
    write_lines("data.jsonl", rows)
    counts = [sum(label >= 0 for label in labels[1:]) for _, labels in examples]
    losses = [model(torch.tensor([t]), labels=torch.tensor([w])).loss.item() for t, w in examples]
    result = {"expected": sum(a * b for a, b in zip(losses, counts, strict=True)) / sum(counts)}
    for pack in ("true", "false"):
        data = f'{{ files = ["data.jsonl"], context = 250, pack = {pack}, cache_dir = "cache" }}'
        rest = f"train_dataset.args = {data}\n"
        rest += f'validation_dataset = {{ path = "text.Tokens", args = {data} }}'
        run = configure(name, LOSS + rest)
        trainer("-C", "run.toml", "-V", "-o", run)
        result[pack] = lines_of(f"{run}/metrics.jsonl")[0]
    # In training, packed examples are kept apart in another way.
    data = 'train_dataset.args = { files = ["data.jsonl"], context = 250, cache_dir = "cache" }'
    run = configure(name, LOSS + data)
    trainer("-C", "run.toml", "-o", run, "--set", "train_dataset.dataloader.batch_size=36")
    result["training"] = lines_of(f"{run}/metrics.jsonl")[0]["loss"]

    write_lines("ask.jsonl", rows[-1:])
    trainer("-C", "run.toml", "--predict", "ask.jsonl", "-o", f"{run}/out")
    start = chat(messages[:-1], True)
    greedy = model.generate(torch.tensor([start]), max_new_tokens=8, do_sample=False)[
        0, len(start) :
    ]
    answer = lines_of(f"{run}/out/ask.jsonl")[0]["generated"]
    return result | {"generated": [answer, tokenizer.decode(greedy, skip_special_tokens=True)]}


def write_benchmarks():
    """Each in the hub's layout for lm-eval, and ARC and MMLU also in their original ones."""
    rows = {
        name: []
        for name in (
            "arc_easy",
            "hellaswag",
            "winogrande",
            "mmlu_college_biology",
            "blimp_transitive",
        )
    }
    for number in range(16):
        texts, right = [words() for _ in range(4)], chance.randrange(4)
        labels = list("1234" if number % 4 == 0 else "ABCD")
        rows["arc_easy"].append(
            {
                "question": words() + "?",
                "choices": {"text": texts, "label": labels},
                "answerKey": labels[right],
            }
        )
        rows["hellaswag"].append(
            {
                "activity_label": "Bird",
                "ctx_a": f"[header] {words()} [title] {words()}",
                "ctx_b": ["", "naïve It's"][number % 2],
            }
            | {"endings": [f"{text} [step] a" for text in texts], "label": str(right)}
        )
        rows["winogrande"].append(
            {
                "sentence": f"{words()} _ {words()}.",
                "option1": "bird",
                "option2": "cold river",
                "answer": str(1 + right % 2),
            }
        )
        rows["mmlu_college_biology"].append(
            {
                "question": f' {words()}, "a"\n{words()}',
                "subject": "college_biology",
                "choices": texts,
                "answer": right,
            }
        )
        rows["blimp_transitive"].append({"sentence_good": texts[0], "sentence_bad": texts[1]})
    for name, own in rows.items():
        write_lines(f"{name}.jsonl", own)
    original = []
    for row in rows["arc_easy"]:
        choices = [{"text": t, "label": n} for t, n in zip(*row["choices"].values(), strict=True)]
        original.append(
            {
                "question": {"stem": row["question"], "choices": choices},
                "answerKey": row["answerKey"],
            }
        )
    write_lines("arc.jsonl", original)
    with Path("college_biology_test.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [r["question"], *r["choices"], "ABCD"[r["answer"]]]
            for r in rows["mmlu_college_biology"]
        )
    return list(rows)


def choices(name):
    """lm-eval's own tasks, with local files in place of the hub's."""
    import lm_eval
    from lm_eval.models.huggingface import HFLM

    tasks, folder = write_benchmarks(), Path(lm_eval.__file__).parent / "tasks"
    sources = [
        "arc/arc_easy",
        "hellaswag/hellaswag",
        "winogrande/default",
        "mmlu/default/mmlu_college_biology",
        "blimp/transitive",
    ]
    Path("tasks").mkdir(exist_ok=True)
    for task, source in zip(tasks, sources, strict=True):
        files = {
            split: str(Path(f"{task}.jsonl").resolve())
            for split in ("train", "validation", "test", "dev")
        }
        config = {
            "include": str(folder / f"{source}.yaml"),
            "task": task,
            "dataset_path": "json",
            "dataset_name": None,
        }
        config["dataset_kwargs"] = {
            "data_files": files,
            "cache_dir": str(Path("datasets").resolve()),
        }
        Path(f"tasks/{task}.yaml").write_text(json.dumps(config))
    # AutoTokenizer would rebuild SmolLM2's as GPT-2's, without the Digits step of tokenizer.json.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    theirs = lm_eval.simple_evaluate(
        HFLM(load(name), tokenizer=tokenizer, batch_size=8),
        tasks=tasks,
        task_manager=lm_eval.tasks.TaskManager(include_path="tasks", include_defaults=False),
        bootstrap_iters=0,
    )
    files = {task: f"{task}.jsonl" for task in tasks} | {
        "arc": "arc.jsonl",
        "mmlu": "college_biology_test.csv",
    }
    rest = (
        LOSS
        + 'train_dataset.args.files = ["none"]\nvalidation_dataset.path = "text.MultipleChoice"\n'
    )
    rest += "".join(
        f'validation_dataset.args.benchmarks.{task} = "{file}"\n' for task, file in files.items()
    )
    run = configure(name, rest + "validation_dataset.dataloader.batch_size = 5")
    trainer("-C", "run.toml", "-V", "-W", 2, "-o", run)
    ours = lines_of(f"{run}/metrics.jsonl")[0]
    pairs = {}
    for own, task in ({task: task for task in tasks} | {"arc": tasks[0], "mmlu": tasks[3]}).items():
        for metric in ("acc", "acc_norm"):
            pairs[f"{own}/{metric}"] = [
                ours.get(f"{own}/{metric}", -1),
                theirs["results"][task].get(f"{metric},none", -1),
            ]
        # WinoGrande's target is a text, and its answer is in the question.
        samples = theirs["samples"][task]
        golds = [
            int(s["doc"]["answer"]) - 1 if task == "winogrande" else int(s["target"])
            for s in samples
        ]
        mean = sum(
            s["filtered_resps"][gold][0] for s, gold in zip(samples, golds, strict=True)
        ) / len(samples)
        pairs[f"{own}/ground_confidence"] = [ours[f"{own}/ground_confidence"], mean]
    return pairs


def blocks(_):
    """text.GPT's further options, against their formulas."""
    functional = torch.nn.functional
    activations = {
        "gelu_erf": functional.gelu,
        "leaky_relu": functional.leaky_relu,
        "none": lambda x: x,
    }
    activations |= {name: getattr(functional, name) for name in ("relu", "tanh", "sigmoid", "silu")}
    tokens = torch.randint(256, (13,))
    tokens.numpy().astype("<u2").tofile("train.bin")
    angles = torch.arange(12.0)[:, None] / 10000 ** (torch.arange(0, 16, 2) / 16)
    result = {}
    for number, activation in enumerate([*activations, "learned"]):
        positions, is_odd = ("sincos", "rope", "none")[number % 3], number % 2 == 1
        Path("run.toml").write_text(
            f'''{TAP}optimizer = {{ path = "std.SGD", lr = 0 }}
            train_dataset.path = "text.Tokens"
            train_dataset.args = {{ files = ["train.bin"], context = 12 }}
            model.path = "text.GPT"
            [model.args]
            layers = 2
            width = 16
            heads = 2
            mlp = "{activation}"
            positions = "{positions}"
            attention_norm = "rms"
            head_norm = "none"
            biases = ["mlp", "logits"]
            pytorch_init = true
            rope_interleaved = true
            share_mlp = {json.dumps(is_odd)}
            bidirectional = {json.dumps(not is_odd)}'''
        )
        trainer("-C", "run.toml", "-o", activation)
        w = load_file(f"{activation}/checkpoints/latest/model.safetensors")
        net = torch.nn.Sequential(torch.nn.Linear(1, 10), torch.nn.ReLU(), torch.nn.Linear(10, 1))
        if activation == "learned":
            net.load_state_dict({key: w[f"activation.{key}"] for key in net.state_dict()})
        x = w["wte.weight"][tokens[:-1]]
        if positions == "sincos":
            x = x + torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
        for block in ("h.0.", "h.1."):
            mlp = "h.0.mlp." if is_odd else block + "mlp."
            mixed = (
                functional.rms_norm(x, [16], w[block + "ln_1.weight"], 1e-5)
                @ w[block + "attn.c_attn.weight"]
            )
            q, k, v = mixed.view(12, 3, 2, 8).permute(1, 2, 0, 3).contiguous()
            if positions == "rope":
                turn = torch.polar(torch.ones(()), angles[:, ::2])
                q, k = (
                    torch.view_as_real(torch.view_as_complex(t.view(2, 12, 4, 2)) * turn).flatten(2)
                    for t in (q, k)
                )
            seen = functional.scaled_dot_product_attention(q, k, v, is_causal=is_odd)
            x = x + seen.transpose(0, 1).flatten(1) @ w[block + "attn.c_proj.weight"]
            h = functional.layer_norm(x, [16], w[block + "ln_2.weight"], w[block + "ln_2.bias"])
            h = h @ w[mlp + "c_fc.weight"] + w[mlp + "c_fc.bias"]
            h = net(h[..., None])[..., 0] if activation == "learned" else activations[activation](h)
            x = x + h @ w[mlp + "c_proj.weight"] + w[mlp + "c_proj.bias"]
        result[activation] = distance(
            torch.load(f"{activation}/tap-0.pt", weights_only=False)["output"][0],
            x @ w["wte.weight"].T + w["lm_head.bias"],
        )
    return result


def imported(_):
    """LoRA on an imported network with a convolution, a frozen BatchNorm and a new head."""
    import peft
    from torch import nn

    net = nn.Sequential()
    layers = {
        "conv": nn.Conv2d(2, 4, 3),
        "norm": nn.BatchNorm2d(4),
        "flat": nn.Flatten(),
        "hidden": nn.Linear(16, 8),
    }
    for name, layer in (layers | {"act": nn.Tanh(), "head": nn.Linear(8, 3)}).items():
        net.add_module(name, layer)
    net.norm.running_mean.normal_()
    inputs, wanted = torch.randn(6, 2, 4, 4), torch.randint(3, (6,))
    save_file({"input": inputs, "target": wanted}, "data.safetensors")
    free = ({0: torch.export.Dim.DYNAMIC},)
    torch.export.save(torch.export.export(net, (inputs,), dynamic_shapes=free), "net.pt2")
    torch.jit.script(net).save("net.torchscript")
    config = peft.LoraConfig(r=2, target_modules=["conv", "hidden"], modules_to_save=["head"])
    model = peft.get_peft_model(copy.deepcopy(net), config).eval()
    model.save_pretrained("start")
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), wanted).backward()
        optimizer.step()
    result = {}
    for file in ("net.pt2", "net.torchscript"):
        Path("run.toml").write_text(
            f'''loss_function.path = "std.cross_entropy"
            optimizer = {{ path = "std.SGD", lr = 0.1 }}
            trainer.train = {{ epochs = 5, freeze = ["norm.*"], recompute_activations = true }}
            train_dataset.path = "data.Arrays"
            train_dataset.args.arrays = [
                {{ name = "input", file = "data.safetensors", key = "input" }},
                {{ name = "target", file = "data.safetensors", key = "target" }},
            ]
            [model]
            path = "std.LoRA"
            args.model = {{ path = "pytorch.Model", args.file = "{file}" }}
            args.rank = 2
            args.targets = ["conv", "hidden"]
            args.also_train = ["head"]
            args.adapter = "start"'''
        )
        run = file.replace(".", "-")
        trainer("-C", "run.toml", "-o", run)
        trainer("--export", run, "--adapter", "-o", f"{run}/adapter")
        trainer("--export", run, "-o", f"{run}/merged.safetensors")
        merged = copy.deepcopy(net).eval()
        merged.load_state_dict(load_file(f"{run}/merged.safetensors"))
        adapted = peft.PeftModel.from_pretrained(copy.deepcopy(net), f"{run}/adapter").eval()
        result[f"{file} merged"] = distance(merged(inputs), model(inputs))
        result[f"{file} adapter"] = distance(adapted(inputs), model(inputs))
    return result


CHECKS = {
    logits: ["gpt2", "llama", "mistral", "qwen2"],
    lora: ["gpt2", "llama"],
    records: ["llama"],
    choices: ["mistral"],
    tied: [],
    blocks: [],
    imported: [],
}


def main(wanted, names):
    torch.manual_seed(0)
    (check,) = (check for check in CHECKS if check.__name__ == wanted)
    if not CHECKS[check]:
        return check(None)
    try:
        for name in names:
            load(name)
    except OSError as error:
        print(error)
        return None
    return {name: check(name) for name in names or map(small_model, CHECKS[check])}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        found = main(sys.argv[1], sys.argv[2:])
    json.dump(found, sys.stdout)
