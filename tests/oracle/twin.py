"""Trains the probe plugin's model in PyTorch, and prints what each step gave.

Each case pairs the --set flags for `trainer` with the PyTorch code that should do the same.
"""

import json
import math
import sys

import torch
from torch import nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler as schedules

SIZE, BATCH, EPOCHS = 22, 8, 8
STEPS = 3 * EPOCHS
SCORES = [1.0, 0.9, 0.95, 0.91, 0.92, 0.93, 0.94, 0.5]


class Net(nn.Module):
    def __init__(self, inputs=4, outputs=(3,)):
        super().__init__()
        self.outputs = outputs
        self.first = nn.Linear(inputs, 8)
        self.last = nn.Linear(8, torch.Size(outputs).numel())
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.copy_(
                    torch.sin(torch.arange(parameter.numel()) + 1).view_as(parameter) / 2
                )

    def forward(self, points):
        return self.last(self.first(points).tanh()).reshape(-1, *self.outputs)


def points(target, size=SIZE):
    index = torch.arange(size)[:, None]
    inputs = torch.sin(torch.arange(1, 5) * (index + 0.5))
    real = 2 * inputs[:, 1:].cumsum(1)
    ignored = torch.arange(10) >= torch.where(index % 2 == 0, 1, 9)
    tokens = (torch.arange(10) % 3).expand(size, 10).masked_fill(ignored, -100)
    return inputs, {
        "class": real.argmax(1),
        "binary": (real[:, 0] > 0).long(),
        "real": real,
        "soft": real.softmax(1),
        "tokens": tokens,
    }[target]


def batches(target):
    inputs, targets = points(target)
    return list(zip(inputs.split(BATCH), targets.split(BATCH), strict=True))


def flat(named):
    return {name: tensor.flatten().tolist() for name, tensor in named}


def sgd(model):
    return optim.SGD(model.parameters(), lr=0.1)


def case(keys, optimizer=sgd, loss=functional.cross_entropy, target="class", **more):
    """`more` can have outputs, clip, ema, and one of by_step, by_epoch or by_score."""
    outputs = more.get("outputs", (3, 10) if target == "tokens" else (3,))
    model = Net(outputs=outputs)
    updater = optimizer(model)
    schedule = {unit: make(updater) for unit, make in more.items() if unit.startswith("by_")}
    average = optim.swa_utils.AveragedModel(
        model, multi_avg_fn=optim.swa_utils.get_ema_multi_avg_fn(more.get("ema", 0))
    )
    steps, validations = [], []
    for epoch in range(EPOCHS):
        for inputs, targets in batches(target):
            updater.zero_grad()
            value = loss(model(inputs), targets)
            value.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), more.get("clip", float("inf")))
            steps.append(
                {
                    "loss": value.item(),
                    "grad_norm": norm.item(),
                    "lr": updater.param_groups[-1]["lr"],
                }
            )
            updater.step()
            average.update_parameters(model)
            if "by_step" in schedule:
                schedule["by_step"].step()
        if "by_epoch" in schedule:
            schedule["by_epoch"].step()
        if "by_score" in schedule:
            schedule["by_score"].step(SCORES[epoch])
        inputs, targets = points(target, 10)
        logits = average(inputs)
        validations.append({"loss": loss(logits, targets).item()})
        if target in ("class", "tokens"):
            for name, top_k in (("top1", 1), ("top2", 2)):
                hits = (logits.topk(top_k, dim=1).indices == targets.unsqueeze(1)).sum()
                validations[-1][name] = hits.item() / (targets != -100).sum().item()
    keys = [*keys, f"model.args.outputs={list(outputs)}"]
    keys += [f"{dataset}_dataset.args.target={target}" for dataset in ("train", "validation")]
    if target in ("class", "tokens"):
        keys += [
            "metrics.top1.path=std.Accuracy",
            "metrics.top2={path='std.Accuracy', args.top_k=2}",
        ]
    return {
        "keys": keys,
        "train": steps,
        "validation": validations,
        "weights": flat(model.named_parameters()),
    }


def optimizers():
    def like(name, args, make, **more):
        return case([f"optimizer={{path='std.{name}', args={{{args}}}}}"], make, **more)

    def grouped(model):
        biases = {"params": [model.first.bias, model.last.bias], "weight_decay": 0}
        first = {"params": [model.first.weight], "lr": 0.001}
        return optim.AdamW(
            [biases, first, {"params": [model.last.weight]}], lr=0.02, weight_decay=0.3
        )

    groups = "groups=[{match='*.bias', weight_decay=0}, {match=['first.*'], lr=0.001}]"
    return [
        like("SGD", "lr=0.1", sgd),
        like(
            "SGD",
            "momentum=0.9, weight_decay=0.01",
            lambda m: optim.SGD(m.parameters(), 0.1, 0.9, weight_decay=0.01),
        ),
        like(
            "SGD",
            "momentum=0.8, nesterov=true",
            lambda m: optim.SGD(m.parameters(), 0.1, 0.8, nesterov=True),
        ),
        like("Adam", "lr=0.01", lambda m: optim.Adam(m.parameters(), 0.01)),
        like(
            "Adam",
            "lr=0.01, beta1=0.5, beta2=0.9, eps=1e-3, weight_decay=0.1",
            lambda m: optim.Adam(m.parameters(), 0.01, (0.5, 0.9), 1e-3, 0.1),
        ),
        like("AdamW", "lr=0.02", lambda m: optim.AdamW(m.parameters(), 0.02)),
        like("AdamW", f"lr=0.02, weight_decay=0.3, {groups}", grouped),
        case(["trainer.train.clip_grad_norm_value=0.4"], clip=0.4),
        case(
            [
                "optimizer={inherit=false, path='probe.PlainSgd'}",
                "trainer.train.clip_grad_norm_value=0.4",
            ],
            clip=0.4,
        ),
        case(["callbacks.ema={path='std.EMA', args.decay=0.8}"], ema=0.8),
    ]


def schedulers():
    def like(name, args, *keys, **schedule):
        return case([f"scheduler={{path='std.{name}', args={{{args}}}}}", *keys], **schedule)

    def warm_then_cosine(updater):
        parts = [
            schedules.LinearLR(updater, 0.1, total_iters=5),
            schedules.CosineAnnealingLR(updater, STEPS - 5),
        ]
        return schedules.SequentialLR(updater, parts, [5])

    def after_an_epoch(updater):
        def factor(step):
            return 0.5 + step / 6 if step < 3 else (1 + math.cos(math.pi * (step // 3 - 1) / 7)) / 2

        return schedules.LambdaLR(updater, factor)

    def scripted(higher):
        return (
            "metrics.score.path=probe.Scripted",
            f"script.scores={SCORES}",
            f"trainer.validation={{monitor='score', save_max_metric_score={higher}}}",
        )

    return [
        like("StepDecay", "step_size=3, gamma=0.5", by_epoch=lambda o: schedules.StepLR(o, 3, 0.5)),
        like("StepDecay", "step_size=10, unit='step'", by_step=lambda o: schedules.StepLR(o, 10)),
        like(
            "Cosine",
            "min_factor=0.1",
            by_step=lambda o: schedules.CosineAnnealingLR(o, STEPS, 0.01),
        ),
        like("Cosine", "unit='epoch'", by_epoch=lambda o: schedules.CosineAnnealingLR(o, EPOCHS)),
        like("Warmup", "steps=6", by_step=lambda o: schedules.LinearLR(o, 0.01, total_iters=6)),
        like(
            "Warmup", "steps=5, start_factor=0.1, then.path='std.Cosine'", by_step=warm_then_cosine
        ),
        like(
            "Warmup",
            "steps=3, start_factor=0.5, then={path='std.Cosine', args.unit='epoch'}",
            by_step=after_an_epoch,
        ),
        like(
            "WarmRestarts",
            "period=5",
            by_step=lambda o: schedules.CosineAnnealingWarmRestarts(o, 5),
        ),
        like(
            "WarmRestarts",
            "period=3, multiplier=2, min_factor=0.2",
            by_step=lambda o: schedules.CosineAnnealingWarmRestarts(o, 3, 2, 0.02),
        ),
        like(
            "Plateau",
            "factor=0.5, patience=1, cooldown=1",
            *scripted("false"),
            by_score=lambda o: schedules.ReduceLROnPlateau(o, "min", 0.5, 1, cooldown=1),
        ),
        like(
            "Plateau",
            "patience=0, min_factor=0.005",
            *scripted("true"),
            by_score=lambda o: schedules.ReduceLROnPlateau(o, "max", patience=0, min_lr=0.0005),
        ),
    ]


def losses():
    def like(name, args, target, **options):
        def loss(output, wanted):
            return getattr(functional, name)(output, wanted, **options)

        return case(
            [f"loss_function={{path='std.{name}', args={{{args}}}}}"], loss=loss, target=target
        )

    weight = torch.tensor([1.0, 2.0, 0.5])
    return [
        like(
            "cross_entropy",
            "label_smoothing=0.1, weight=[1, 2, 0.5]",
            "class",
            label_smoothing=0.1,
            weight=weight,
        ),
        like("cross_entropy", "", "soft"),
        like("cross_entropy", "", "tokens"),
        like("cross_entropy", "weight=[1, 2, 0.5]", "tokens", weight=weight),
        like("mse_loss", "", "real"),
        like("l1_loss", "", "real"),
        like("huber_loss", "delta=0.7", "real", delta=0.7),
    ]


def more_optimizers():
    def like(name, args, make):
        return case([f"optimizer={{path='std.{name}', args={{{args}}}}}"], make)

    def muon(adamw=(), **options):
        class Both:
            def __init__(self, model):
                named = dict(model.named_parameters())
                plain = {name for name in named if "bias" in name or name in adamw}
                decay = options.get("weight_decay", 0.1)
                self.parts = [
                    optim.Muon([named[name] for name in named.keys() - plain], 0.02, **options),
                    optim.AdamW([named[name] for name in plain], 0.02, weight_decay=decay),
                ]
                self.param_groups = self.parts[0].param_groups
                self.zero_grad = model.zero_grad

            def step(self):
                for part in self.parts:
                    part.step()

        return Both

    return [
        like("RMSprop", "lr=0.01", lambda m: optim.RMSprop(m.parameters(), 0.01)),
        like(
            "RMSprop",
            "lr=0.002, alpha=0.9, eps=1e-3, weight_decay=0.1, momentum=0.5, centered=true",
            lambda m: optim.RMSprop(m.parameters(), 0.002, 0.9, 1e-3, 0.1, 0.5, centered=True),
        ),
        like("Muon", "lr=0.02", muon()),
        like(
            "Muon",
            "lr=0.02, nesterov=false, momentum=0.8, weight_decay=0, ns_steps=3, "
            "adjust_lr='match_rms_adamw', adamw='last.*'",
            muon(
                ["last.weight"],
                nesterov=False,
                momentum=0.8,
                weight_decay=0,
                ns_steps=3,
                adjust_lr_fn="match_rms_adamw",
            ),
        ),
    ]


def more_schedulers():
    from transformers.optimization import get_wsd_schedule

    def like(name, args, make):
        return case([f"scheduler={{path='std.{name}', args={{{args}}}}}"], by_step=make)

    def one_cycle(**options):
        return lambda o: schedules.OneCycleLR(o, 0.1, STEPS, cycle_momentum=False, **options)

    return [
        like("OneCycle", "", one_cycle()),
        like(
            "OneCycle",
            "pct_start=0.5, div_factor=4, final_div_factor=10",
            one_cycle(pct_start=0.5, div_factor=4, final_div_factor=10),
        ),
        like("WarmupStableDecay", "", lambda o: get_wsd_schedule(o, 0, 3, STEPS)),
        *(
            like(
                "WarmupStableDecay",
                f"warmup_steps=4, decay_steps=9, decay='{decay}', min_factor=0.1",
                lambda o, decay=decay: get_wsd_schedule(
                    o, 4, 9, STEPS, decay_type=decay, min_lr_ratio=0.1
                ),
            )
            for decay in ("linear", "1-sqrt")
        ),
    ]


def label_losses():
    from torchvision.ops import sigmoid_focal_loss

    def like(name, args, target, loss, **more):
        keys = [f"loss_function={{path='std.{name}', args={{{args}}}}}"]
        return case(keys, loss=loss, target=target, **more)

    def binary(**options):
        def loss(output, wanted):
            logit = output[:, 1] - output[:, 0] if output.shape[1] == 2 else output.squeeze(1)
            tensors = {name: torch.tensor(values) for name, values in options.items()}
            return functional.binary_cross_entropy_with_logits(logit, wanted.float(), **tensors)

        return loss

    def focal(output, wanted):
        plain = functional.cross_entropy(output, wanted, reduction="none")
        weights = torch.tensor([1, 2, 0.5])[wanted.clamp_min(0)]
        return (weights * (1 - (-plain).exp()) ** 1.5 * plain)[wanted >= 0].mean()

    def dice(output, wanted):
        kept = (wanted >= 0).unsqueeze(1)
        shares = output.softmax(1) * kept
        truth = functional.one_hot(wanted.clamp_min(0), 3).transpose(1, 2) * kept
        return 1 - ((2 * (shares * truth).sum(2) + 1) / (shares.sum(2) + truth.sum(2) + 1)).mean()

    def both(output, wanted):
        return functional.mse_loss(output, wanted) + 0.25 * functional.l1_loss(output, wanted)

    bce = "binary_cross_entropy"
    return [
        like(bce, "pos_weight=3", "binary", binary(pos_weight=3.0), outputs=(1,)),
        like(bce, "", "binary", functional.cross_entropy, outputs=(2,)),
        like(
            bce,
            "pos_weight=[1, 2, 3], weight=[0.5, 1, 2]",
            "soft",
            binary(pos_weight=[1.0, 2, 3], weight=[0.5, 1, 2]),
        ),
        like("focal_loss", "", "soft", lambda o, w: sigmoid_focal_loss(o, w, reduction="mean")),
        like("focal_loss", "gamma=1.5, weight=[1, 2, 0.5]", "tokens", focal),
        like("dice_loss", "", "tokens", dice),
        like(
            "weighted_sum",
            "losses={ a.path='std.mse_loss', b.path='std.l1_loss' }, weights.b=0.25",
            "real",
            both,
        ),
    ]


def gan():
    models = nn.ModuleDict({"generator": Net(), "critic": Net(3, (1,))})
    generator, critic = models.values()
    updaters = {"critic": sgd(critic), "generator": optim.Adam(generator.parameters(), 0.01)}
    steps = []
    for _ in range(EPOCHS):
        for inputs, targets in batches("real"):
            real = functional.softplus(-critic(targets)).mean()
            fake = functional.softplus(critic(generator(inputs).detach())).mean()
            critic.zero_grad()
            (real + fake).backward()
            nn.utils.clip_grad_norm_(critic.parameters(), 0.05)
            updaters["critic"].step()
            fooling = functional.softplus(-critic(generator(inputs))).mean()
            generator.zero_grad()
            fooling.backward()
            updaters["generator"].step()
            values = {
                "loss/critic/real": real,
                "loss/critic": real + fake,
                "loss/generator": fooling,
                "loss": real + fake + fooling,
            }
            steps.append({name: value.item() for name, value in values.items()})
    return [
        {"keys": [], "train": steps, "validation": [], "weights": flat(models.named_parameters())}
    ]


if __name__ == "__main__":
    common = [
        f"train_dataset.args.size={SIZE}",
        "train_dataset.dataloader.shuffle=false",
        f"trainer.train.epochs={EPOCHS}",
    ]
    cases = globals()[sys.argv[1]]()
    json.dump([{**each, "keys": common + each["keys"]} for each in cases], sys.stdout)
