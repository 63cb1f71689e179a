"""components_page.py TRAINER: prints docs/components.md, from the bundled plugins' declarations."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

Entry = dict[str, Any]

KINDS = [
    "model",
    "loss",
    "dataset",
    "trainer",
    "optimizer",
    "scheduler",
    "metric",
    "callback",
    "sampler",
    "transform",
]
BOUNDS = {"min": "at least", "above": "above", "max": "at most", "below": "below"}
INTRODUCTION = """# Components

`tools/components-page` writes this page from the bundled plugins' declarations.
`trainer --describe PATH` prints the same for any plugin. A name in brackets is a table of the
config, outside `args`.
"""


def escaped(text: str) -> str:
    for sign in "\\|*<_":
        text = text.replace(sign, "\\" + sign)
    return text


def rules_of(field: Entry) -> str:
    rules = [f"{field['size']} values"] if "size" in field else []
    rules += [", ".join(f"`{choice}`" for choice in field["choices"])] if "choices" in field else []
    rules += [f"{words} {field[key]:g}" for key, words in BOUNDS.items() if key in field]
    return f" ({'; '.join(rules)})" if rules else ""


def default_of(field: Entry) -> str:
    if field["required"]:
        return "required"
    if field["type"] == "table" and not field["optional"]:
        return ""
    return f"`{json.dumps(field['default'], ensure_ascii=False)}`"


def rows(fields: list[Entry], prefix: str = "") -> Iterator[str]:
    for field in fields:
        name = f"[{field['name']}]" if field.get("section") else prefix + field["name"]
        kind = field["type"] + (" or false" if field["optional"] else "")
        meaning = escaped(field["help"]) + rules_of(field)
        yield f"| `{name}` | {kind} | {default_of(field)} | {meaning} |"
        yield from rows(field.get("fields", []), name + ("[]." if kind.startswith("list") else "."))


def describe(component: Entry) -> Iterator[str]:
    yield f"\n### `{component['path']}`\n\n{escaped(component['summary'])}"
    if component["args"]:
        yield "\n| argument | type | default | |\n| --- | --- | --- | --- |"
        yield from rows(component["args"])


def page(components: list[Entry]) -> Iterator[str]:
    # A library's further modules hold other names for the same components.
    own = [c for c in components if c["library"].endswith(f"/{c['path'].rsplit('.', 1)[0]}.so")]
    by_kind = {kind: sorted((c for c in own if c["kind"] == kind), key=path_of) for kind in KINDS}
    yield INTRODUCTION + "\n| kind | components |\n| --- | --- |"
    for kind, group in by_kind.items():
        links = (f"[`{path}`](#{path.replace('.', '').lower()})" for path in map(path_of, group))
        yield f"| {kind} | {', '.join(links)} |"
    aliases = sorted(f"`{c['path']}`" for c in components if c not in own)
    link = "[FullSubNet's configs](coming-from.md#fullsubnet)"
    yield f"\n{link} use other names for some: {', '.join(aliases)}."
    for kind, group in by_kind.items():
        yield f"\n## {kind.capitalize()}{'es' if kind == 'loss' else 's'}"
        for component in group:
            yield from describe(component)


def path_of(component: Entry) -> str:
    return str(component["path"])


def main(trainer: str) -> None:
    only_bundled = {**os.environ, "TRAINER_PLUGIN_PATH": "", "XDG_DATA_HOME": os.devnull}
    listing = subprocess.check_output([trainer, "--list-plugins", "--json"], env=only_bundled)
    print("\n".join(page(json.loads(listing)["components"])))


if __name__ == "__main__":
    main(sys.argv[1])
