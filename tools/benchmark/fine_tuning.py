"""Times the tokenizer and the LoRA recipe against Hugging Face's libraries, and weighs memory."""

import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmark.baselines.fine_tuning import CONTEXT, MODEL
from benchmark.contenders import Bench

Figures = dict[str, float]
GPT = "{ path = 'text.GPT', args = { vocab_size = %d, layers = %d, width = %d, context = 512 } }"


@dataclass(frozen=True)
class Finished:
    last_line: str
    seconds: float
    peak_mb: float  # resident, of the largest process


@dataclass(frozen=True)
class FineTuning:
    bench: Bench
    rounds: int
    chats: int

    def run(self, *command: str) -> Finished:
        shutil.rmtree(self.bench.folder / "run", ignore_errors=True)
        started = time.perf_counter()
        printed, peak_bytes = self.bench.execute(list(command))
        return Finished(printed.splitlines()[-1], time.perf_counter() - started, peak_bytes / 1e6)

    def python(self, *arguments: str) -> Finished:
        return self.run(sys.executable, "-m", "benchmark.baselines.fine_tuning", *arguments)

    def recipe(self, *settings: str, flags: tuple[str, ...] = ()) -> Finished:
        keys = [
            "meta={ device = 'cpu', use_amp = false }",
            "trainer.train.epochs=1",
            *settings,
            *self.bench.overrides,
        ]
        keys += ["train_dataset.args.cache_dir=cache"]
        command = [str(self.bench.binary), "-C", "smollm2_lora", "-o", "run", *flags]
        return self.run(*command, *(f"--set={key}" for key in keys))

    def gpt(self, shape: tuple[int, int, int], *settings: str) -> Finished:
        """One step of a text.GPT, of this vocabulary, depth and width, on the mixed text."""
        plain = ["model.inherit=false", f"model={GPT % shape}", "validation_dataset=false"]
        plain += ["train_dataset.args.files=['mixed.txt']", "trainer.train.max_steps=1"]
        return self.recipe(*plain, *settings)

    def medians(self, *contenders: Callable[[], Figures]) -> Figures:
        """The contenders take turns, so that a machine that drifts favours nobody."""
        rounds = [measure() for _ in range(self.rounds) for measure in contenders]
        names = dict.fromkeys(name for figures in rounds for name in figures)
        return {n: statistics.median(own[n] for own in rounds if n in own) for n in names}

    def tokenizer(self, model: str) -> Figures:
        def ours() -> Figures:
            shutil.rmtree(self.bench.folder / "cache", ignore_errors=True)
            cold, warm = (self.gpt((50257, 1, 4), f"tokenizer.model={model}") for _ in range(2))
            return {"seconds of trainer, as a first run less a second": cold.seconds - warm.seconds}

        def theirs() -> Figures:
            return {"seconds of tokenizers": float(self.python("tokenize", model).last_line)}

        theirs()  # This downloads it.
        return self.medians(ours, theirs)

    def lora(self, precision: str) -> Figures:
        def figures(name: str, rate: float, loss: float, finished: Finished) -> Figures:
            return {
                f"tokens/s of {name}": rate * CONTEXT,
                f"peak MB of {name}": finished.peak_mb,
                f"held-out loss of {name}": loss,
            }

        def ours(name: str, *settings: str) -> Figures:
            finished = self.recipe(f"meta.precision={precision}", *settings)
            summary = json.loads((self.bench.folder / "run/summary.json").read_text())
            return figures(name, summary["samples_per_second"], summary["scores"]["loss"], finished)

        def theirs() -> Figures:
            finished = self.python("train", precision)
            result = json.loads(finished.last_line)
            return figures("transformers with PEFT", result["rate"], result["loss"], finished)

        return self.medians(
            lambda: ours("trainer"),
            lambda: ours("trainer, recomputing", "trainer.train.recompute_activations=true"),
            theirs,
        )

    def activations(self) -> Figures:
        def growth(*settings: str) -> float:
            sizes = (f"train_dataset.dataloader.batch_size={size}" for size in (17, 1))
            large, small = (
                self.gpt((256, 12, 256), "tokenizer.model=false", size, *settings) for size in sizes
            )
            return large.peak_mb - small.peak_mb

        return {
            "MB for 16 more samples": growth(),
            "MB for 16 more samples, recomputing": growth(
                "trainer.train.recompute_activations=true"
            ),
        }

    def measure(self, precision: str) -> dict[str, Figures]:
        self.python("write_text", "10000000")
        self.python("write_chats", str(self.chats))
        results = {
            f"10 MB of text for {model}": self.tokenizer(model)
            for model in ("openai-community/gpt2", MODEL)
        }
        self.recipe(flags=("-V",))
        summary = json.loads((self.bench.folder / "run/summary.json").read_text())
        results["SmolLM2-135M before training"] = {"held-out loss": summary["scores"]["loss"]}
        results[f"an epoch of LoRA on {self.chats} chats, in {precision}"] = self.lora(precision)
        results["a GPT of 12 layers"] = self.activations()
        return results
