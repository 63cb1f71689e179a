"""Each workload's model, from a batch's two tensors to its loss, with trainer's parameter names."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmark import workloads as sizes


class Task(nn.Module):
    largest_gradient_norm: float | None = None
    learning_rate = 1e-3

    def weights_for_trainer(self) -> dict[str, Tensor]:
        return self.state_dict()

    def write_files(self) -> None:
        """Writes whatever trainer builds this model from."""


class Mlp(Task):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 256), nn.ReLU(inplace=True))
        self.layers.add_module("3", nn.Linear(256, 10))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.layers(images.flatten(1)), labels)


class Cnn(Task):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for inputs, outputs in [(1, 32), (32, 64)]:
            self.features.append(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False))
            self.features.append(nn.BatchNorm2d(outputs))
            self.features.append(nn.MaxPool2d(2))
            self.features.append(nn.ReLU(inplace=True))
        self.classifier = nn.Sequential(nn.Linear(7 * 7 * 64, 128), nn.ReLU())
        self.classifier.add_module("3", nn.Linear(128, 10))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.classifier(self.features(images).flatten(1)), labels)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)}
        )
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}
        )

    def forward(self, stream: Tensor) -> Tensor:
        queries, keys, values = (
            part.unflatten(-1, (sizes.HEADS, -1)).transpose(1, 2)
            for part in self.attn["c_attn"](self.ln_1(stream)).chunk(3, -1)
        )
        mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        stream = stream + self.attn["c_proj"](mixed.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.mlp["c_fc"](self.ln_2(stream)), approximate="tanh")
        return torch.add(stream, self.mlp["c_proj"](hidden))


class Gpt(Task):
    def __init__(self) -> None:
        super().__init__()
        self.wte = nn.Embedding(sizes.VOCABULARY, sizes.WIDTH)
        self.wpe = nn.Embedding(sizes.CONTEXT, sizes.WIDTH)
        self.h = nn.Sequential(*(Block(sizes.WIDTH) for _ in range(sizes.LAYERS)))
        self.ln_f = nn.LayerNorm(sizes.WIDTH)
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        stream = self.ln_f(self.h(self.wte(tokens) + self.wpe.weight))
        logits = functional.linear(stream, self.wte.weight)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def weights_for_trainer(self) -> dict[str, Tensor]:
        # text.GPT keeps its linear layers transposed, as GPT-2's files do.
        return {
            name: tensor.t() if ".c_" in name else tensor
            for name, tensor in self.state_dict().items()
        }


class SequenceModel(nn.Module):
    def __init__(self, inputs: int, units: int, outputs: int) -> None:
        super().__init__()
        self.sequence_model = nn.LSTM(inputs, units, num_layers=2)
        self.fc_output_layer = nn.Linear(units, outputs)

    def forward(self, frames: Tensor) -> Tensor:
        """From [N, inputs, T] to [N, outputs, T]."""
        frames = frames.permute(2, 0, 1).contiguous()
        # oneDNN's LSTM is chosen by the input's type, and refuses one that the processor lacks.
        if torch.is_autocast_enabled(frames.device.type):
            frames = frames.to(torch.get_autocast_dtype(frames.device.type))
        return torch.permute(self.fc_output_layer(self.sequence_model(frames)[0]), (1, 2, 0))


def over_mean(values: Tensor) -> Tensor:
    return values / (values.mean(tuple(range(1, values.dim())), keepdim=True) + 1e-5)


def drop_bands(bands: Tensor) -> Tensor:
    """Of [B, F, ...], even samples keep the even bins, and odd samples the odd ones."""
    return torch.stack([row[number % 2 : -1 : 2] for number, row in enumerate(bands)])


class FullSubNet(Task):
    largest_gradient_norm = 10

    def __init__(self) -> None:
        super().__init__()
        self.fb_model = SequenceModel(sizes.BINS, sizes.FULL_BAND_UNITS, sizes.BINS)
        self.sb_model = SequenceModel(2 * sizes.NEIGHBORS + 2, sizes.SUB_BAND_UNITS, 2)

    def forward(self, noisy_samples: Tensor, clean_samples: Tensor) -> Tensor:
        window = torch.hann_window(sizes.N_FFT, device=noisy_samples.device)
        noisy, clean = (
            torch.stft(samples, sizes.N_FFT, sizes.HOP, window=window, return_complex=True)
            for samples in (noisy_samples, clean_samples)
        )
        magnitudes = noisy.abs()
        power = magnitudes.square().unsqueeze(-1) + torch.finfo(torch.float32).eps
        ratio = torch.view_as_real(clean * noisy.conj()) / power
        target = 10 * torch.tanh(0.05 * ratio.clamp_min(-100)).transpose(2, 3)
        return functional.mse_loss(self.mask(magnitudes).float(), drop_bands(target))

    def mask(self, magnitudes: Tensor) -> Tensor:
        padded = functional.pad(magnitudes, (0, sizes.LOOK_AHEAD))
        overview = self.fb_model(over_mean(padded)).relu().float()
        reflected = functional.pad(padded, (0, 0, sizes.NEIGHBORS, sizes.NEIGHBORS), "reflect")
        neighbors = reflected.unfold(1, 2 * sizes.NEIGHBORS + 1, 1).transpose(2, 3)
        bands = drop_bands(over_mean(torch.cat([neighbors, overview.unsqueeze(2)], 2)))
        mask: Tensor = self.sb_model(bands.flatten(0, 1)).unflatten(0, bands.shape[:2])
        return mask[..., sizes.LOOK_AHEAD :]
