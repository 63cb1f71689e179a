"""editor.py SCHEMA TEXT...: what Taplo's language server says of each text, and offers at its |."""

import json
import subprocess
import sys
from pathlib import Path

server = subprocess.Popen(
    [Path(sys.executable).with_name("taplo"), "lsp", "stdio"],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    stderr=subprocess.DEVNULL,
)


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()


def receive():
    length = int(server.stdout.readline().split()[1])
    server.stdout.readline()
    return json.loads(server.stdout.read(length))


def ask(method, params):
    send(id=1, method=method, params=params)
    while "method" in (message := receive()):
        pass
    return message["result"]


def look_at(text, uri):
    document = {"uri": uri, "languageId": "toml", "version": 1, "text": text.replace("|", "")}
    send(method="textDocument/didOpen", params={"textDocument": document})
    # One report each on the syntax, the structure and the schema, up to the first that finds fault.
    problems = []
    for _ in range(3):
        while (message := receive()).get("method") != "textDocument/publishDiagnostics":
            pass
        if problems := [found["message"] for found in message["params"]["diagnostics"]]:
            break
    lines = text.partition("|")[0].split("\n")
    position = {"line": len(lines) - 1, "character": len(lines[-1])}
    place = {"textDocument": {"uri": uri}, "position": position}
    hover = ask("textDocument/hover", place)
    return {
        "problems": problems,
        "offers": sorted({item["label"] for item in ask("textDocument/completion", place) or []}),
        "help": hover["contents"]["value"] if hover else "",
    }


ask("initialize", {"capabilities": {}})
# It looks at no file until it has settings. These keep it from downloading a catalogue of schemas.
send(method="workspace/didChangeConfiguration", params={"settings": {"schema": {"catalogs": []}}})
results = [
    look_at(f"#:schema ./{sys.argv[1]}\n{text}", Path(f"{number}.toml").absolute().as_uri())
    for number, text in enumerate(sys.argv[2:])
]
server.kill()
server.wait()
print(json.dumps(results))
