"""What transformers and SentencePiece compute, in files for the text plugin's tests.

text.py gpt2 | llama | WEIGHTS   writes train.bin, prompt.bin, expected.safetensors, and for the
                                 first two, which are small and random, weights.safetensors
text.py pieces FILE              trains pieces.model, and prints the file's tokens
"""

import json
import sys
from pathlib import Path

import sentencepiece
import torch
from safetensors.torch import load_file, save_file


def randomized(model):
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model


def gpt2(weights):
    from transformers import GPT2Config, GPT2LMHeadModel

    if weights:
        model = GPT2LMHeadModel(GPT2Config())
        assert not model.transformer.load_state_dict(load_file(weights), strict=False).missing_keys
        return model
    model = randomized(
        GPT2LMHeadModel(GPT2Config(vocab_size=99, n_positions=32, n_embd=24, n_layer=2, n_head=4))
    )
    save_file(model.transformer.state_dict(prefix="transformer."), "weights.safetensors")
    return model


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=99,
        hidden_size=24,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        rms_norm_eps=1e-5,
    )
    model = randomized(LlamaForCausalLM(config))
    weights = {
        "wte": model.model.embed_tokens.weight,
        "ln_f": model.model.norm.weight,
        "lm_head": model.lm_head.weight,
    }
    for number, layer in enumerate(model.model.layers):
        attention, mlp = layer.self_attn, layer.mlp
        weights[f"h.{number}.ln_1"] = layer.input_layernorm.weight
        weights[f"h.{number}.ln_2"] = layer.post_attention_layernorm.weight
        for name, parts in {
            "attn.c_attn": (attention.q_proj, attention.k_proj, attention.v_proj),
            "attn.c_proj": (attention.o_proj,),
            "mlp.c_fc": (mlp.gate_proj, mlp.up_proj),
            "mlp.c_proj": (mlp.down_proj,),
        }.items():
            weights[f"h.{number}.{name}"] = torch.cat([part.weight for part in parts]).T
    save_file(
        {f"{k}.weight": v.detach().contiguous() for k, v in weights.items()}, "weights.safetensors"
    )
    return model


@torch.no_grad()
def write_expected(model):
    tokens = torch.randint(model.config.vocab_size, (1, 17))
    tokens.numpy().astype("<u2").tofile("train.bin")
    text = tokens[:, :5]
    text.numpy().astype("<u2").tofile("prompt.bin")
    for _ in range(8):
        text = torch.cat([text, model(text).logits[:, -1:].argmax(2)], 1)
    loss = model(tokens, labels=tokens).loss
    save_file(
        {"logits": model(tokens[:, :-1]).logits, "loss": loss, "text": text[0]},
        "expected.safetensors",
    )


def pieces(file):
    sentencepiece.SentencePieceTrainer.train(
        input=file,
        model_prefix="pieces",
        vocab_size=300,
        byte_fallback=True,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    tokenizer = sentencepiece.SentencePieceProcessor(model_file="pieces.model")
    return tokenizer.encode(Path(file).read_text(encoding="utf-8"), add_eos=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    what = sys.argv[1]
    if what == "pieces":
        json.dump(pieces(sys.argv[2]), sys.stdout)
    else:
        write_expected((llama() if what == "llama" else gpt2(what != "gpt2" and what)).eval())
        print("null")
