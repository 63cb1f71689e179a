"""A PyTorch twin of the speech plugin, and the scores of pystoi and pesq.

speech.py case FOLDER JSON    reads FOLDER/{noisy,clean}.wav, and writes the rest of a case
speech.py score CLEAN SCORED  prints the scores of one file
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
    mean = x.mean((1, 2, 3), keepdim=True)
    if kind == "offline_gaussian_norm":
        return (x - mean) / (x.std((1, 2, 3), keepdim=True) + 1e-5)
    return x / (mean + 1e-5)


def drop_bands(x, groups):
    """Frequencies are dimension 2."""
    end = x.shape[2] - x.shape[2] % groups
    return torch.cat([x[g::groups, :, g:end:groups] for g in range(groups)])


class Sequence(nn.Module):
    def __init__(self, cell, inputs, hidden, layers, outputs, activation):
        super().__init__()
        self.sequence_model = getattr(nn, cell)(inputs, hidden, layers, batch_first=True)
        self.fc_output_layer = nn.Linear(hidden, outputs)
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
        def around(y, n):
            return functional.pad(y, (0, 0, n, n), mode="reflect")[:, 0].unfold(1, 2 * n + 1, 1).mT

        a = self.a
        overview = self.fb_model(normalize(a["norm_type"], x)[:, 0]).unsqueeze(1)
        bands = [around(x, a["sb_num_neighbors"]), around(overview, a["fb_num_neighbors"])]
        bands = normalize(a["norm_type"], torch.cat(bands, 2))
        if self.training:
            bands = drop_bands(bands.transpose(1, 2), a["num_groups_in_drop_band"]).transpose(1, 2)
        return self.sb_model(bands.flatten(0, 1)).unflatten(0, (len(x), -1)).transpose(1, 2)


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
    model = {"fullband": FullBand, "fullsubnet": FullSubNet}[case["model"]](args)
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
    else:
        json.dump(scores(*sys.argv[2:]), sys.stdout)
