"""Times the data plugin against pandas and PyTorch's DataLoader, and checks how it scales."""

import contextlib
import json
import os
import re
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from benchmark.contenders import Bench

CONFIG = Path(__file__).parent / "configs/feed.toml"


@dataclass(frozen=True)
class Outcome:
    seconds: float  # from the command's start to its end
    rate: float  # samples a second


def private_bytes_below(process: int) -> int:
    """The anonymous memory of all descendants, which leaves out the system's cache of files."""
    total = 0
    with contextlib.suppress(OSError):  # A process may end meanwhile.
        for task in Path(f"/proc/{process}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child}/status").read_text())
                total += (1024 * int(found[1]) if found else 0) + private_bytes_below(child)
    return total


@dataclass(frozen=True)
class Feeds:
    bench: Bench
    rounds: int
    # The files have this share of their full size.
    share: float

    def python(self, *arguments: str | int) -> str:
        return self.bench.python("feeds", *map(str, arguments))

    def size(self, full: int) -> int:
        return round(full * self.share)

    def median(self, measure: Callable[[], float]) -> float:
        return statistics.median(measure() for _ in range(self.rounds))

    def train(self, dataset: str, *settings: str) -> Outcome:
        run = self.bench.folder / "run"
        shutil.rmtree(run, ignore_errors=True)
        keys = [f"train_dataset={dataset}", *settings, *self.bench.overrides]
        command = [str(self.bench.binary), "-C", str(CONFIG), "-o", str(run)]
        started = time.perf_counter()
        self.bench.execute(command + [word for key in keys for word in ("--set", key)])
        seconds = time.perf_counter() - started
        rate = json.loads((run / "summary.json").read_text())["samples_per_second"]
        return Outcome(seconds, rate)

    def table(self, rows: int) -> str:
        self.python("write_table", f"{rows}.csv", rows)
        return f"{{ path = 'data.Table', args = {{ file = '{rows}.csv', target = 'label' }} }}"

    def arrays(self, rows: int) -> str:
        self.python("write_arrays", rows, rows)
        inputs = f"{{ name = 'input', file = '{rows}-x.npy' }}"
        targets = f"{{ name = 'target', file = '{rows}-y.npy' }}"
        return f"{{ path = 'data.Arrays', args.arrays = [{inputs}, {targets}] }}"

    def shards(self, kind: str, samples: int) -> str:
        self.python("write_shards", kind, samples)
        return (
            f"{{ path = 'data.Shards', args = {{ files = '{kind}-*.tar', cache_dir = 'cache' }} }}"
        )

    def time_tables(self) -> dict[str, float]:
        rows = self.size(1_000_000)
        large, small = self.table(rows), self.table(rows // 10)

        def whole_pandas() -> float:
            started = time.perf_counter()
            self.python("read_table", f"{rows}.csv")
            return time.perf_counter() - started

        return {
            "seconds for trainer to start, take step 1, save and end": self.median(
                lambda: self.train(large, "trainer.train.max_steps=1").seconds
            ),
            "seconds for Python to start and read it with pandas": self.median(whole_pandas),
            "seconds of that in read_csv": self.median(
                lambda: float(self.python("read_table", f"{rows}.csv"))
            ),
            "seconds for an epoch": self.median(lambda: self.train(large).seconds),
            "seconds for an epoch on a tenth of the rows": self.median(
                lambda: self.train(small).seconds
            ),
        }

    def race(self, dataset: str, task: str, name: str | int) -> dict[str, float]:
        """Each side has its best number of workers. Only trainer also trains."""

        def ours(workers: int) -> float:
            setting = f"train_dataset.dataloader.num_workers={workers}"
            return self.median(lambda: self.train(dataset, setting).rate)

        def theirs(workers: int) -> float:
            return self.median(lambda: float(self.python(task, name, workers).split()[-1]))

        choices = {0, 1, min(len(os.sched_getaffinity(0)), 8)}
        own, other = max(map(ours, choices)), max(map(theirs, choices))
        return {"samples/s of trainer": own, "samples/s of DataLoader": other, "ratio": own / other}

    def measure(self) -> dict[str, dict[str, float]]:
        rows = self.size(400_000)
        small = self.arrays(rows)
        results = {
            f"a CSV file of {self.size(1_000_000):,} rows": self.time_tables(),
            f"an npy file of {rows:,} rows": self.race(small, "load_arrays", rows),
        }
        for kind, samples in {"npy": self.size(80_000), "jpg": self.size(24_000)}.items():
            dataset = self.shards(kind, samples)
            results[f"shards of {samples:,} {kind} files"] = self.race(dataset, "load_shards", kind)
        with ThreadPoolExecutor() as pool:
            running = pool.submit(self.train, self.arrays(10 * rows))
            peak = 0
            while not wait([running], timeout=0.05).done:
                peak = max(peak, private_bytes_below(os.getpid()))
        large = running.result()
        results[f"an npy file of {10 * rows:,} rows"] = {
            "MB of private memory at most": peak / 1e6,
            "seconds for an epoch": large.seconds,
            "seconds for an epoch on a tenth of the rows": self.train(small).seconds,
        }
        return results


def as_text(results: dict[str, dict[str, float]]) -> str:
    return "\n".join(
        f"{title}\n" + "".join(f"  {value:12,.2f}  {name}\n" for name, value in figures.items())
        for title, figures in results.items()
    )
