"""Short forms of the bundled recipes, which take six steps on the synthetic data."""

STEPS = 6


def batch(size: int) -> list[str]:
    return [f"train_dataset.dataloader.global_batch_size={size}"]


EVERY = [
    f"trainer.train={{ max_steps = {STEPS}, log_interval = 3, accumulation_steps = 1 }}",
    "train_dataset.dataloader={ num_workers = 1, pin_memory = true }",
    "meta.use_amp=false",
]
WARM_UP = ["scheduler.args.steps=2"]
# A GPU draws other random numbers than the CPU, so dropout would part their losses.
CNN = [*batch(16), *WARM_UP, "model.args.dropout=0"]
RESNET = [*batch(8), *WARM_UP, "model.args.width=16", "optimizer.args.lr=1e-4"]
SPEECH = [
    *batch(2),
    "train_dataset.args.sub_sample_length=0.256",
    "trainer.visualization.metrics=['STOI', 'SI_SDR']",
]

# A recipe that is not listed here runs with its own sizes.
SHORT_FORMS = {
    "breast_cancer": ["model.args.dropout=0"],
    "dcgan": [*batch(8), "trainer.args.grid_images=4"],
    "fashion_mnist": CNN,
    "fashion_mnist_distill": [*batch(16), *WARM_UP, "models.teacher.weights=false"],
    "fashion_mnist_long": CNN,
    "fullband_baseline": [*SPEECH, "model.args.hidden_size=64"],
    "fullsubnet": [*SPEECH, "model.args={ fb_model_hidden_size = 64, sb_model_hidden_size = 32 }"],
    "fullsubnet_demo": [*SPEECH, *WARM_UP, "validation_dataset.args.sub_sample_length=0.75"],
    "gpt2_finetune": [
        *batch(2),
        *WARM_UP,
        *(f"{table}.args.context=32" for table in ("model", "train_dataset", "validation_dataset")),
        "model.args={ layers = 2, width = 64, heads = 2 }",
    ],
    "gpt_demo": [*batch(4), *WARM_UP, "model.args.layers=2"],
    "hello": ["validation_dataset.args.size=256"],
    "hourglass_demo": [*batch(4), *WARM_UP, "validation_dataset.args.samples=4"],
    "resnet18": RESNET,
    "resnet18_cifar10": RESNET,
    "resnet18_finetune": [
        *RESNET,
        "model.args.num_classes=3",
        "train_dataset.args.size=64",
        "validation_dataset.args={ size = 64, resize = 72 }",
    ],
    "smollm2_lora": [
        *batch(2),
        "tokenizer.model=$CHATS",
        "model.args.model.args.model=$CHATS",
        "train_dataset.args.context=64",
    ],
    "unet": [
        *WARM_UP,
        "model.args={ width = 8, depth = 2 }",
        "train_dataset.args.size=32",
        "validation_dataset.args.size=32",
    ],
}


def short_form(recipe: str) -> list[str]:
    return EVERY + SHORT_FORMS.get(recipe, [])
