"""Models from torchvision, timm, transformers and torch.nn, in small sizes, each with its data."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import nn

ROWS = 27


@dataclass
class Case:
    model: nn.Module
    # The tensors of all samples. Those in `keywords` are given by name.
    inputs: dict[str, torch.Tensor]
    keywords: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ("output",)
    # The arguments of the export, if they are shorter than the data.
    example: Callable[[torch.Tensor], torch.Tensor] = lambda tensor: tensor[:3]
    # "both" is trainer_cpp.export; the others are ways to save a file without it.
    saved_as: str = "both"
    settings: dict = field(default_factory=dict)
    rate: float = 0.01
    # The largest relative error in the change of the weights.
    update_limit: float = 1e-3


def images(model, size=64, **more):
    return Case(model, {"input": torch.randn(ROWS, 3, size, size)}, **more)


def tokens(length=12):
    return torch.randint(3, 100, (ROWS, length))


def shorter(tensor):
    return tensor[:3, :7]


def torchvision(name, size=64, rate=1e-4, **arguments):
    def make():
        from torchvision.models import get_model

        model = get_model(name, num_classes=5, **arguments)
        return images(model, size, rate=rate, **MORE.get(name, {}))

    return make


def in_double(make):
    """For a model on which, in fp32, rounding alone takes Python near or past the limits."""

    def doubled():
        case = make()
        case.model.double()
        case.update_limit = 1e-9
        case.inputs = {name: tensor.double() for name, tensor in case.inputs.items()}
        return case

    return doubled


def timm(name, size=64, rate=1e-4, **arguments):
    def make():
        from timm import create_model

        return images(create_model(name, num_classes=5, **arguments), size, rate=rate)

    return make


# Dropout draws in the order of memory, so that of a feature map depends on the layout.
PLAIN_LAYOUT = {"meta.channels_last": False}
MORE = {
    "squeezenet1_1": {"settings": PLAIN_LAYOUT},
    "googlenet": {"outputs": ("output", "second", "third")},
    # In Python alone, rounding changes the updates of these two by up to 6e-3.
    "lraspp_mobilenet_v3_large": {"update_limit": 2e-2},
    "deeplabv3_mobilenet_v3_large": {"settings": PLAIN_LAYOUT, "update_limit": 2e-2},
}


def pretrained(kind, **sizes):
    import transformers

    model = getattr(transformers, kind)
    return model(model.config_class(**sizes))


SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}
TEXT = {**SMALL, "vocab_size": 100, "max_position_embeddings": 64}
SEQUENCES = {
    "vocab_size": 100,
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}


def encoder(kind, **sizes):
    def make():
        mask = (torch.arange(12) < torch.randint(4, 13, (ROWS, 1))).long()
        inputs = {"input_ids": tokens(), "attention_mask": mask}
        return Case(pretrained(kind, **sizes), inputs, tuple(inputs), example=shorter)

    return make


def decoder(kind, **sizes):
    """It returns its own loss."""

    def make():
        text = tokens()
        inputs = {"input_ids": text, "labels": text.clone()}
        model = pretrained(kind, **sizes)
        return Case(model, inputs, tuple(inputs), ("loss", "output"), example=shorter)

    return make


def translator(kind, **sizes):
    def make():
        inputs = {"input_ids": tokens(), "decoder_input_ids": tokens(9)}
        outputs = ("output", "encoded")
        return Case(pretrained(kind, **sizes), inputs, tuple(inputs), outputs, example=shorter)

    return make


def whisper():
    ids = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 1)
    model = pretrained(
        "WhisperForConditionalGeneration",
        num_mel_bins=8,
        max_source_positions=10,
        decoder_start_token_id=2,
        **ids,
        **SEQUENCES,
    )
    inputs = {"input_features": torch.randn(ROWS, 8, 20), "decoder_input_ids": tokens()}
    return Case(model, inputs, tuple(inputs), ("output", "encoded"))


def wav2vec2():
    model = pretrained(
        "Wav2Vec2ForCTC",
        **SMALL,
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        layerdrop=0.0,
        mask_time_prob=0.0,
    )
    return Case(model, {"input": torch.randn(ROWS, 400)})


def pictures(kind, **sizes):
    return lambda: images(pretrained(kind, **sizes), 32)


class Recurrent(nn.Module):
    def __init__(self, kind, **more):
        super().__init__()
        self.rnn = kind(6, 8, 2, batch_first=True, dropout=0.2, **more)
        self.head = nn.Linear(16 if more else 8, 3)

    def forward(self, input):
        return self.head(self.rnn(input)[0])


def sequences(model, **more):
    return Case(model, {"input": torch.randn(ROWS, 9, 6)}, **more)


def transformer():
    inputs = {"src": torch.randn(ROWS, 9, 16), "tgt": torch.randn(ROWS, 5, 16)}
    return Case(nn.Transformer(16, 2, 1, 1, 32, batch_first=True), inputs)


class Volume(nn.Module):
    """A 3-D U-Net of one level."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.InstanceNorm3d(4), nn.PReLU())
        self.below = nn.Sequential(
            nn.MaxPool3d(2), nn.GroupNorm(2, 4), nn.Dropout3d(0.2), nn.ConvTranspose3d(4, 4, 2, 2)
        )
        self.last = nn.Conv3d(8, 2, 1)

    def forward(self, input):
        features = self.first(input)
        return self.last(torch.cat([features, self.below(features)], 1))


def small_cnn():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2), Flat()),
        *(nn.Dropout(0.3), nn.Linear(72, 4), nn.BatchNorm1d(4)),
    )


class Flat(nn.Module):
    def forward(self, input):
        return input.view(input.size(0), -1)


def cnn(saved_as):
    model = small_cnn()
    if saved_as in ("scripted", "traced"):
        model[4] = nn.Flatten()
    return images(model, 8, saved_as=saved_as)


class Odd(nn.Module):
    """Whatever the graph has beside plain operators."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.unused = nn.Parameter(torch.ones(2))
        self.normed = nn.utils.parametrizations.spectral_norm(nn.Linear(6, 6))
        self.register_buffer("calls", torch.zeros(()), persistent=False)
        self.register_buffer("mean", torch.zeros(6))
        self.register_buffer("nothing", torch.zeros(0))
        self.offset = torch.arange(6.0) / 6

    def forward(self, pair, flag=True, *, mask):
        input = pair["x"][0] + pair["x"][1] * flag
        hidden = self.first(input)
        if self.training:
            self.calls += 1
            with torch.no_grad():
                self.mean[:3].lerp_(hidden.mean((0, 1))[:3], 0.5)
        with torch.no_grad():
            frozen = self.second(input)
        with torch.autocast(input.device.type, dtype=torch.bfloat16):
            rounded = (input @ torch.eye(6)).float()
        hidden = hidden - self.mean + frozen + rounded + self.offset + self.calls / 10
        hidden = torch.cond(input.sum() > 0, self.second, lambda value: value * 0.5, (hidden,))
        weights = hidden.masked_fill(mask[..., None], float("-inf")).softmax(1)
        steps = torch.arange(input.size(1)) * 0.5 / input.size(1) ** 0.5
        output = (self.normed(hidden) * weights + steps[:, None]).sum(1)
        return {"output": output, "more": (None, [hidden.max(1)[0]], 3)}


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.odd = Odd()
        self.gain = nn.Parameter(torch.ones(6))
        self.register_buffer("scale", torch.ones(6))

    def forward(self, a, b, mask):
        results = self.odd({"x": [a * (self.gain * self.scale), b]}, mask=mask)
        if self.training:
            self.scale = 0.9 * self.scale + 0.1 * a.abs().mean((0, 1))
        return results


def odd(saved_as):
    mask = torch.rand(ROWS, 9) < 0.3
    mask[:, 0] = False
    inputs = {"a": torch.randn(ROWS, 9, 6), "b": torch.randn(ROWS, 9, 6), "mask": mask}
    return Case(Nested(), inputs, ("mask",), ("output", "largest"), saved_as=saved_as)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = Recurrent(nn.GRU)
        self.register_buffer("mean", torch.zeros(6))

    def forward(self, input, gain: float = 2.0):
        if self.training:
            self.mean = 0.5 * self.mean + 0.5 * input.mean((0, 1))
        return {"output": self.body(input - self.mean) * gain}


class Looping(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 6)

    def forward(self, input):
        def halve(value):
            return (value / 2,)

        (small,) = torch.while_loop(lambda value: value.abs().max() > 1, halve, (input,))
        return self.layer(small)


def stochastic_depth():
    from torchvision.ops import StochasticDepth

    layers = nn.Linear(6, 6), StochasticDepth(0.3, "row"), nn.Linear(6, 2)
    return sequences(nn.Sequential(*layers), saved_as="plain")


ARCHITECTURES = {
    "torchvision/resnet18": in_double(torchvision("resnet18")),
    "torchvision/resnext50_32x4d": torchvision("resnext50_32x4d", zero_init_residual=True),
    "torchvision/densenet121": in_double(torchvision("densenet121")),
    "torchvision/mnasnet0_5": in_double(torchvision("mnasnet0_5")),
    "torchvision/squeezenet1_1": torchvision("squeezenet1_1"),
    "torchvision/shufflenet_v2_x0_5": in_double(torchvision("shufflenet_v2_x0_5")),
    "torchvision/mobilenet_v3_small": torchvision("mobilenet_v3_small", rate=1e-3),
    "torchvision/efficientnet_b0": in_double(torchvision("efficientnet_b0")),
    "torchvision/googlenet": in_double(torchvision("googlenet", init_weights=True)),
    "torchvision/convnext_tiny": torchvision("convnext_tiny"),
    "torchvision/swin_t": torchvision("swin_t"),
    "torchvision/lraspp": torchvision("lraspp_mobilenet_v3_large", weights_backbone=None),
    "torchvision/deeplabv3": torchvision("deeplabv3_mobilenet_v3_large", weights_backbone=None),
    "timm/vit": timm("vit_tiny_patch16_224", img_size=64, depth=2, drop_path_rate=0.2),
    "timm/mixer": timm("mixer_s32_224", img_size=64, drop_rate=0.1),
    "timm/regnet": timm("regnety_002"),
    "timm/nfnet": in_double(timm("nf_resnet26")),
    "timm/poolformer": timm("poolformer_s12"),
    "timm/mobilevit": timm("mobilevit_xxs"),
    "timm/xcit": timm("xcit_nano_12_p16_224", img_size=64),
    "transformers/bert": encoder("BertForSequenceClassification", **TEXT),
    "transformers/distilbert": encoder(
        "DistilBertForMaskedLM", vocab_size=100, dim=32, n_layers=2, n_heads=4, hidden_dim=48
    ),
    "transformers/deberta": encoder("DebertaV2ForTokenClassification", **TEXT),
    "transformers/gpt2": decoder("GPT2LMHeadModel", vocab_size=100, n_embd=32, n_layer=2, n_head=4),
    "transformers/llama": decoder("LlamaForCausalLM", num_key_value_heads=2, **TEXT),
    "transformers/gpt_neox": decoder("GPTNeoXForCausalLM", **TEXT),
    "transformers/t5": translator(
        "T5ForConditionalGeneration",
        vocab_size=100,
        d_model=32,
        d_kv=8,
        d_ff=48,
        num_layers=1,
        num_heads=4,
    ),
    "transformers/bart": translator("BartForConditionalGeneration", **SEQUENCES),
    "transformers/whisper": whisper,
    "transformers/wav2vec2": wav2vec2,
    "transformers/segformer": pictures("SegformerForSemanticSegmentation", depths=[1] * 4),
    "transformers/dinov2": pictures("Dinov2ForImageClassification", patch_size=8, **SMALL),
    "nn/lstm": lambda: sequences(Recurrent(nn.LSTM, bidirectional=True), saved_as="plain"),
    "nn/gru": lambda: sequences(Recurrent(nn.GRU)),
    "nn/rnn": lambda: sequences(Recurrent(nn.RNN)),
    "nn/transformer": transformer,
    "nn/unet3d": lambda: Case(Volume(), {"input": torch.randn(ROWS, 1, 4, 6, 6)}),
}

FEATURES = {
    **{f"cnn/{way}": lambda way=way: cnn(way) for way in ("plain", "two_files", "other_device")},
    **{f"cnn/{way}": lambda way=way: cnn(way) for way in ("decomposed", "scripted", "traced")},
    **{f"odd/{way}": lambda way=way: odd(way) for way in ("both", "plain")},
    "counting/scripted": lambda: sequences(Counting(), saved_as="scripted"),
    "looping/plain": lambda: sequences(Looping(), saved_as="plain"),
    "stochastic_depth/plain": stochastic_depth,
}
