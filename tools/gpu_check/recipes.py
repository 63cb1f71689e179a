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
FAST_SPEECH = [*SPEECH, "model.args={ bottleneck_hidden_size = 16, decoder_hidden_size = 32 }"]
HANDS = [
    *batch(4),
    "model.args={ size = 64, width = 8 }",
    "optimizer.args.lr=1e-4",
    "train_dataset.args.size=64",
    "validation_dataset.args.size=64",
]
# Python's standard library cannot write HDF5.
EVENTS = """args.arrays=[
    { name = "input", file = "$RPV_IMAGES", key = "hist", shape = [1, 64, 64] },
    { name = "target", file = "$RPV_IMAGES", key = "y", dtype = "float32" },
]"""

# A recipe that is not listed here runs with its own sizes.
SHORT_FORMS = {
    "breast_cancer": ["model.args.dropout=0"],
    "dcgan": [*batch(8), "trainer.args.grid_images=4"],
    "fashion_mnist": CNN,
    "fashion_mnist_distill": [*batch(16), *WARM_UP, "models.teacher.weights=false"],
    "fashion_mnist_long": CNN,
    "fast_fullsubnet": FAST_SPEECH,
    "fast_fullsubnet_demo": [*SPEECH, *WARM_UP, "validation_dataset.args.sub_sample_length=0.75"],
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
    "nersc_cifar10": [*batch(6), "model.args.width=4", "optimizer.lr=1e-5"],
    "nersc_hep_cnn": [
        *batch(8),
        "model.args.dropout=0",
        f"train_dataset.{EVENTS}",
        f"validation_dataset.{EVENTS}",
    ],
    "nersc_rpv_gan": [*batch(8), "trainer.args.grid_images=4"],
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
    "trihorn_demo": HANDS,
    "trihorn_icvl": HANDS,
    "trihorn_msra": HANDS,
    "trihorn_nyu": HANDS,
    "unet": [
        *WARM_UP,
        "model.args={ width = 8, depth = 2 }",
        "train_dataset.args.size=32",
        "validation_dataset.args.size=32",
    ],
}


def short_form(recipe: str) -> list[str]:
    return EVERY + SHORT_FORMS.get(recipe, [])
