"""Compares trainer's tokens with the tokenizers library's, and prints the cases that differ.

tokens.py own               small tokenizers of each supported kind, which it trains
tokens.py HUB_NAME...       public ones, on 10 MB; prints null if the hub cannot be reached
"""

import json
import random
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre
from tokenizers.trainers import BpeTrainer

SPACES = [" ", "  ", "\n", "\n\n", "\r\n", "\t", " \n ", "\x0b", "\x1c", "\x85", "\xa0", "\u180e"]
SPACES += ["\u2003", "\u200b", "\u2028", "\u3000", "\ufeff", " " * 40]
WORDS = [
    "It's",
    "they'LL",
    "'\u017f",
    "naïve",
    "nai\u0308ve",
    "Å",
    "ﬁ",
    "Ⅷ",
    "½",
    "٣٤",
    "1234567",
    "3.14",
]
WORDS += ["👩‍👩‍👧", "🇯🇵", "👍🏽", "한국어", "\u1112\u1161\u11ab", "ที่นี่", "नमस्ते", "▁", "▁x", "\x04"]
WORDS += ["<|endoftext|>", "<|im_start|>", "<|im_", "<s>", "</s>", "<mask>", "[X]", "new word"]
PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def mixed_text(size, characters):
    """Python's own sources, with CJK, emoji, odd white space and any of `characters` between."""
    chance = random.Random(0)
    sources = sorted(Path(random.__file__).parent.glob("*.py"))
    lines = [line for file in sources for line in file.read_text("utf-8").splitlines(True)]
    parts, length = ["Start"], 0
    while length < size:
        first = chance.randrange(len(lines))
        part = "".join(lines[first : first + 4])
        part += "".join(chr(chance.randrange(0x4E00, 0x5200)) for _ in range(12)) + "。"
        for choices in chance.choices([SPACES, WORDS, characters], k=12):
            part += chance.choice(choices)
        parts.append(part)
        length += len(part.encode())
    return "".join(parts)


def trained(text, normalizer, splitter, decoder, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.decoder = normalizer, decoder
    is_bytes = isinstance(decoder, decoders.ByteLevel)
    tokenizer.pre_tokenizer = splitter
    spare = [] if is_bytes else [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = BpeTrainer(
        vocab_size=900,
        limit_alphabet=300,
        special_tokens=["<unk>", "<s>", "</s>", *spare],
        initial_alphabet=pre.ByteLevel.alphabet() if is_bytes else [],
        show_progress=False,
    )
    tokenizer.train_from_iterator(text[:40000].splitlines(True), trainer)
    file = json.loads(tokenizer.to_str())
    file["model"].update(options)
    file["added_tokens"] = file["added_tokens"][:3]
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens(
        [AddedToken("<mask>", lstrip=True), AddedToken("[X]", rstrip=True)]
    )
    tokenizer.add_tokens([AddedToken("new word", normalized=True), "<|im_", "<|im_start|>"])
    return tokenizer


def own_tokenizers(text):
    as_bytes = decoders.ByteLevel()
    split = pre.Sequence(
        [pre.Split(Regex(PATTERN), "isolated"), pre.ByteLevel(False, use_regex=False)]
    )
    pieces = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    marks = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    fallback = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    kinds = {
        "prefixed": trained(
            text, None, pre.Sequence([pre.Digits(True), pre.ByteLevel(True)]), as_bytes
        ),
        "qwen2": trained(text, normalizers.NFC(), split, as_bytes),
        "llama3": trained(text, None, split, as_bytes, ignore_merges=True),
        "llama2": trained(text, marks, None, pieces, **fallback),
        "mistral": trained(
            text, None, pre.Metaspace(prepend_scheme="first", split=False), pieces, **fallback
        ),
        "unknowns": trained(
            text, None, pre.Metaspace(), decoders.Metaspace(), unk_token="<unk>", fuse_unk=True
        ),
    }
    for name in ("llama3", "llama2", "mistral"):
        kinds[name].post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 1)]
        )
    return kinds


def our_tokens(model):
    shutil.rmtree("cache", ignore_errors=True)
    Path("tokens.toml").write_text(
        f'''tokenizer.model = "{model}"
        train_dataset.path = "text.Tokens"
        train_dataset.args = {{ files = ["mixed.txt"], context = 2, cache_dir = "cache" }}
        model = {{ path = "text.GPT", args = {{ vocab_size = 65536, layers = 1, width = 4 }} }}
        loss_function = {{ path = "std.cross_entropy", args.class_dim = -1 }}'''
    )
    subprocess.run(["trainer", "-C", "tokens.toml", "--dry-run"], check=True, stdout=sys.stderr)
    return numpy.fromfile(next(Path("cache").iterdir()), "<u2").tolist()[:-1]


def difference(tokenizer, text, model):
    expected, actual = tokenizer.encode(text).ids, our_tokens(model)
    if expected == actual:
        return None
    at = next(
        (n for n, pair in enumerate(zip(expected, actual, strict=False)) if pair[0] != pair[1]), 0
    )
    return [
        at,
        *(
            [tokenizer.id_to_token(t) for t in ids[max(at - 3, 0) : at + 6]]
            for ids in (expected, actual)
        ),
    ]


def main(names):
    characters = [chr(code) for code in range(1, 0x110000) if not 0xD800 <= code < 0xE000]
    if names == ["own"]:
        # The library composes by Unicode 9, so later characters are left out.
        old = [c for c in characters if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Co")]
        text = mixed_text(1_200_000, old)
        tokenizers = {f"{name}.json": value for name, value in own_tokenizers(text).items()}
        for file, tokenizer in tokenizers.items():
            tokenizer.save(file)
    else:
        text = mixed_text(10_000_000, characters[:0x32000])
        text += "".join(f"a{c}1{c} {c}." for c in characters[:0x34000])
        try:
            tokenizers = {name: Tokenizer.from_pretrained(name) for name in names}
        except Exception as error:
            print(error, file=sys.stderr)
            return None
    Path("mixed.txt").write_bytes(text.encode())
    return {name: difference(tokenizer, text, name) for name, tokenizer in tokenizers.items()}


if __name__ == "__main__":
    json.dump(main(sys.argv[1:]), sys.stdout)
