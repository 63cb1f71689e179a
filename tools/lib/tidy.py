"""Runs clang-tidy on every file of a build: tidy.py BUILD CACHE.

A file that passed is not checked again until it, a header of the project that it includes, its
flags, the checks or the environment change.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)
INCLUDE_FOLDERS = [ROOT, ROOT / "sdk/include", ROOT / "core/dist/gloo_shim"]


def with_headers(source: Path) -> set[Path]:
    found: set[Path] = set()
    pending = [source]
    while pending:
        file = pending.pop()
        if file.is_file() and file not in found:
            found.add(file)
            for name in INCLUDE.findall(file.read_text()):
                pending += [folder / name for folder in (file.parent, *INCLUDE_FOLDERS)]
    return found


def fingerprint(source: Path, command: str) -> str:
    # The command names the environment, whose folder is named by its pins.
    digest = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for file in [ROOT / ".clang-tidy", *sorted(with_headers(source))]:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def main(build: Path, cache: Path) -> int:
    # A file that several targets compile is checked once, with the flags of the first.
    entries: dict[Path, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(build.resolve()):
            entries.setdefault(source, entry)
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    cache.mkdir(parents=True, exist_ok=True)

    def passes(source: Path) -> bool:
        verdict = cache / fingerprint(source, entries[source]["command"])
        if not verdict.exists():
            command = ["clang-tidy", "--quiet", "-p", str(database), entries[source]["file"]]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout or result.stderr, end="", flush=True)
                return False
            verdict.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(passes, entries)).count(False)
    print(f"clang-tidy: {failed} of {len(entries)} files have findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
