"""A PyTorch twin of the speech plugin, and the scores of pystoi and pesq.

speech.py case FOLDER JSON    reads FOLDER/{noisy,clean}.wav, and writes the rest of a case
speech.py score CLEAN SCORED  prints the scores of one file
speech.py mels BINS BANDS RATE  writes the mel filters of transformers to mels.safetensors
"""

import json
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from pesq import pesq
from pystoi import stoi
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

EPS = torch.finfo(torch.float32).eps
WINDOW = torch.hann_window(512)


def normalize(kind, x):
    if kind == "cumulative_laplace_norm":
        so_far = [x[..., : t + 1].mean((2, 3)) for t in range(x.shape[3])]
        return x / (torch.stack(so_far, -1).unsqueeze(2) + EPS)
    if kind == "cumulative_layer_norm":
        so_far = [torch.var_mean(x[..., : t + 1], (2, 3), correction=0) for t in range(x.shape[3])]
        variance, mean = (torch.stack(each, -1).unsqueeze(2) for each in zip(*so_far, strict=True))
        return (x - mean) / (variance + EPS).sqrt()
    if kind == "forgetting_norm":
        means = [0]
        for t, frame in enumerate(x.unbind(3)):
            kept = min((t - 1) / (t + 1), 191 / 193)
            means.append(kept * means[-1] + (1 - kept) * frame.mean((1, 2), keepdim=True))
        return x / (torch.stack(means[1:], -1) + 1e-10)
    mean = x.mean((1, 2, 3), keepdim=True)
    if kind == "offline_gaussian_norm":
        return (x - mean) / (x.std((1, 2, 3), keepdim=True) + 1e-5)
    return x / (mean + 1e-5)


def drop_bands(x, groups):
    """Frequencies are dimension 2."""
    end = x.shape[2] - x.shape[2] % groups
    return torch.cat([x[g::groups, :, g:end:groups] for g in range(groups)])


def around(y, n):
    return functional.pad(y, (0, 0, n, n), mode="reflect")[:, 0].unfold(1, 2 * n + 1, 1).mT


def mel_filters(bins, bands, rate):
    from transformers.audio_utils import mel_filter_bank  # it takes seconds to load

    return torch.from_numpy(mel_filter_bank(bins, bands, 0, rate / 2, rate)).float().contiguous()


class Sequence(nn.Module):
    def __init__(self, cell, inputs, hidden, layers, outputs, activation):
        super().__init__()
        self.sequence_model = getattr(nn, cell)(inputs, hidden, layers, batch_first=True)
        self.fc_output_layer = nn.Linear(hidden, outputs) if outputs else nn.Identity()
        self.activate_function = getattr(nn, activation or "Identity")()

    def forward(self, x):
        return self.activate_function(self.fc_output_layer(self.sequence_model(x.mT)[0])).mT


class FullBand(nn.Module):
    def __init__(self, a):
        super().__init__()
        self.a = a
        self.fullband_model = Sequence(
            a["sequence_model"], 257, a["hidden_size"], 3, 514, a["output_activate_function"]
        )

    def forward(self, x):
        return self.fullband_model(normalize(self.a["norm_type"], x)[:, 0]).unflatten(1, (2, 257))


class FullSubNet(nn.Module):
    def __init__(self, a):
        super().__init__()
        self.a = a
        width = 2 * (a["sb_num_neighbors"] + a["fb_num_neighbors"] + 1)
        for name, inputs, outputs in (("fb", 257, 257), ("sb", width, 2)):
            hidden, activation = (
                a[f"{name}_model_hidden_size"],
                a[f"{name}_output_activate_function"],
            )
            self.add_module(
                f"{name}_model",
                Sequence(a["sequence_model"], inputs, hidden, 2, outputs, activation),
            )

    def forward(self, x):
        a = self.a
        overview = self.fb_model(normalize(a["norm_type"], x)[:, 0]).unsqueeze(1)
        bands = [around(x, a["sb_num_neighbors"]), around(overview, a["fb_num_neighbors"])]
        bands = normalize(a["norm_type"], torch.cat(bands, 2))
        if self.training:
            bands = drop_bands(bands.transpose(1, 2), a["num_groups_in_drop_band"]).transpose(1, 2)
        return self.sb_model(bands.flatten(0, 1)).unflatten(0, (len(x), -1)).transpose(1, 2)


class FastFullSubNet(nn.Module):
    def __init__(self, a):
        super().__init__()
        self.a = a
        cell, mels, hidden = a["sequence_model"], a["num_mels"], a["decoder_hidden_size"]
        first, second = a["encoder_hidden_sizes"]
        self.encoder = nn.Sequential(
            Sequence(cell, mels, first, 1, 0, None), Sequence(cell, first, second, 1, mels, "ReLU")
        )
        self.mel_scale = nn.Module()
        self.mel_scale.register_buffer("fb", mel_filters(257, mels, 16000))
        width = 2 * (a["noisy_input_num_neighbors"] + a["encoder_output_num_neighbors"] + 1)
        self.bottleneck = Sequence(
            cell, width, a["bottleneck_hidden_size"], a["bottleneck_num_layers"], 1, "ReLU"
        )
        # Otherwise the ReLU may pass nothing, and leave no gradient to compare.
        nn.init.constant_(self.bottleneck.fc_output_layer.bias, 0.5)
        self.decoder_lstm = nn.Sequential(
            Sequence(cell, 2 * mels, hidden, 1, 0, None),
            Sequence(cell, hidden, hidden, 1, 514, None),
        )

    def forward(self, x):
        a = self.a
        mels = torch.einsum("bcft,fm->bcmt", x, self.mel_scale.fb)
        encoded = self.encoder(normalize(a["norm_type"], mels)[:, 0])
        noisy = around(mels, a["noisy_input_num_neighbors"])
        bands = torch.cat([noisy, around(encoded[:, None], a["encoder_output_num_neighbors"])], 2)
        groups = [bands[..., :1], *bands[..., 1:].split(a["shrink_size"], 3)]
        means = normalize(a["norm_type"], torch.stack([group.mean(3) for group in groups], 3))
        outputs = self.bottleneck(means.flatten(0, 1)).reshape(len(x), a["num_mels"], -1)
        held = outputs[..., torch.arange(x.shape[3]) // a["shrink_size"]]
        return self.decoder_lstm(torch.cat([encoded, held], 1)).unflatten(1, (2, 257))


def spectrum(samples):
    return torch.stft(samples, 512, 256, window=WINDOW, return_complex=True)


def mask_of(model, noisy):
    ahead = model.a["look_ahead"]
    return model(functional.pad(spectrum(noisy).abs().unsqueeze(1), (0, ahead)))[..., ahead:]


def enhance(mask, noisy):
    mask = mask.clamp(-9.9, 9.9)
    ratio = -10 * torch.log((10 - mask) / (10 + mask))
    product = spectrum(noisy) * torch.complex(ratio[:, 0], ratio[:, 1])
    return torch.istft(product, 512, 256, window=WINDOW, length=noisy.shape[1])


def si_snr_loss(estimate, clean):
    estimate, clean = (x - x.mean(1, keepdim=True) for x in (estimate, clean))
    cosine = functional.cosine_similarity(estimate, clean)
    return -10 * torch.log10(cosine**2 / (1 - cosine**2)).mean()


def scores(clean_file, scored_file):
    (clean, rate), (scored, _) = soundfile.read(clean_file), soundfile.read(scored_file)
    signal = clean * (clean @ scored) / (clean @ clean)
    found = {
        "SI_SDR": 10 * np.log10(np.sum(signal**2) / np.sum((scored - signal) ** 2)),
        "STOI": stoi(clean, scored, rate),
    }
    if rate == 16000:
        found |= {f"{band.upper()}_PESQ": pesq(rate, clean, scored, band) for band in ("wb", "nb")}
    return found


def make_case(folder, case):
    torch.manual_seed(0)
    args = case["args"]
    models = {"fullband": FullBand, "fullsubnet": FullSubNet, "fast_fullsubnet": FastFullSubNet}
    model = models[case["model"]](args)
    torch.save({"model": model.state_dict()}, folder / "checkpoint.tar")
    whole = [soundfile.read(folder / f"{n}.wav", dtype="float32")[0] for n in ("noisy", "clean")]
    noisy, clean = (torch.from_numpy(x[: 5 * 4096]).view(5, 4096) for x in whole)

    mask = mask_of(model, noisy)
    ratio = spectrum(clean) * spectrum(noisy).conj() / (spectrum(noisy).abs() ** 2 + EPS)
    target = 10 * torch.tanh(0.05 * torch.stack([ratio.real, ratio.imag], 1).clamp(min=-100))
    target = drop_bands(target, args.get("num_groups_in_drop_band", 1))
    if case["loss"] == "speech.si_snr_loss":
        loss = si_snr_loss(enhance(mask, noisy), clean)
    else:
        loss = getattr(functional, case["loss"].removeprefix("std."))(mask, target)
    loss.backward()
    step = {"noisy": noisy, "clean": clean, "mask": mask, "target": target, "loss": loss}
    step |= {f"grad.{name}": parameter.grad for name, parameter in model.named_parameters()}
    step |= dict(model.named_buffers())
    save_file({k: v.detach().contiguous() for k, v in step.items()}, folder / "step.safetensors")

    with torch.no_grad():
        recording = torch.from_numpy(whole[0]).unsqueeze(0)
        enhanced = enhance(mask_of(model.eval(), recording), recording)[0]
    soundfile.write(folder / "enhanced.wav", enhanced.numpy(), 16000, "FLOAT")
    return case | {
        "scores": {
            n: scores(folder / "clean.wav", folder / f"{n}.wav") for n in ("noisy", "enhanced")
        }
    }


if __name__ == "__main__":
    if sys.argv[1] == "case":
        json.dump(make_case(Path(sys.argv[2]), json.loads(sys.argv[3])), sys.stdout)
    elif sys.argv[1] == "mels":
        save_file({"fb": mel_filters(*map(int, sys.argv[2:]))}, "mels.safetensors")
        json.dump(None, sys.stdout)
    else:
        json.dump(scores(*sys.argv[2:]), sys.stdout)
