"""The one report, in Markdown. It is written anew after each check, in case the rest never end."""

import textwrap
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

MAX_LINES_OF_A_FAILURE = 60


@dataclass(frozen=True)
class Result:
    status: Literal["passed", "FAILED", "skipped", "not run"]
    detail: str = ""
    seconds: float = 0


class Report:
    def __init__(self, file: Path, heading: str, names: list[str]) -> None:
        self.file = file
        self.heading = heading
        self.results = dict.fromkeys(names, Result("not run"))
        self.lock = threading.Lock()

    def add(self, name: str, result: Result) -> None:
        with self.lock:
            self.results[name] = result
            self.file.write_text(self.text(), encoding="utf-8")
            print(f"{result.status:8}{name}: {first_line(result.detail)}", flush=True)

    def is_green(self) -> bool:
        return all(result.status in ("passed", "skipped") for result in self.results.values())

    def summary(self) -> str:
        counts = Counter(result.status for result in self.results.values())
        return ", ".join(f"{count} {status}" for status, count in counts.items())

    def text(self) -> str:
        lines = [f"# {'Green' if self.is_green() else 'Red'}: {self.summary()}", "", self.heading]
        lines += ["", "| check | result | seconds | detail |", "| --- | --- | --- | --- |"]
        for name, result in self.results.items():
            detail = first_line(result.detail).replace("|", "\\|")
            lines.append(f"| {name} | {result.status} | {result.seconds:.0f} | {detail} |")
        for name, result in self.results.items():
            if result.status == "FAILED":
                # A failed kernel prints a line for each thread, and the cause comes last.
                every = result.detail.splitlines()
                kept = every[:2] + every[2:][-MAX_LINES_OF_A_FAILURE:]
                lines += ["", f"## {name}", "", textwrap.indent("\n".join(kept), "    ")]
        return "\n".join(lines) + "\n"


def first_line(text: str) -> str:
    return text.partition("\n")[0]
