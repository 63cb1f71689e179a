"""A hub on this machine, with a second server in the place of its content delivery network.

It serves hub/OWNER/MODEL/BRANCH/FILE, writes its address to the file "endpoint", and lists each
request in requests.jsonl. The words in the file "faults" make it misbehave.
"""

import hashlib
import json
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def commit_of(branch):
    return hashlib.sha1(
        b"".join(file.read_bytes() for file in sorted(branch.iterdir()))
    ).hexdigest()


def faults():
    return Path("faults").read_text().split() if Path("faults").exists() else []


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        is_cdn, token = self.server is cdn, self.headers["Authorization"]
        request = {"method": self.command, "path": self.path, "cdn": is_cdn, "token": token}
        with Path("requests.jsonl").open("a") as log:
            print(json.dumps(request | {"range": self.headers["Range"]}), file=log)
        if "lost" in faults():
            return self.answer(404, {})
        owner, name, _, revision, file = map(urllib.parse.unquote, self.path.split("/")[1:])
        model = Path("hub", owner, name)
        if name == "renamed":
            return self.answer(307, {"Location": self.path.replace("renamed", "net")})
        if not model.exists():
            return self.answer(401, {"X-Error-Code": "RepoNotFound", "X-Error-Message": token})
        if name == "gated" and not is_cdn and token != "Bearer hf_secret":
            return self.answer(401, {"X-Error-Code": "GatedRepo"})
        branches = [path for path in model.iterdir() if revision in (path.name, commit_of(path))]
        if not branches:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        facts = {"X-Repo-Commit": commit_of(branches[0])}
        if not (branches[0] / file).exists():
            return self.answer(404, facts | {"X-Error-Code": "EntryNotFound"})
        content = (branches[0] / file).read_bytes()
        if file.endswith(".safetensors") and not is_cdn:
            facts["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
            facts["X-Linked-Size"] = len(content)
            return self.answer(302, facts | {"Location": address_of(cdn) + self.path})
        facts["ETag"] = json.dumps(
            hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        )
        return self.send(content, facts)

    def send(self, content, facts):
        first = 0 if "whole" in faults() else int((self.headers["Range"] or "bytes=0-")[6:-1])
        if first > 0:
            facts["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
        self.answer(206 if first > 0 else 200, facts | {"Content-Length": len(content) - first})
        if "corrupt" in faults():
            content = content[:-1] + b"?"
        end = 100 if "dead" in faults() else first + 100 if "flaky" in faults() else None
        if self.command == "GET":
            self.wfile.write(content[first:end])


def address_of(server):
    return f"http://127.0.0.1:{server.server_port}"


hub, cdn = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
threading.Thread(target=cdn.serve_forever, daemon=True).start()
Path("endpoint.part").write_text(address_of(hub))
Path("endpoint.part").rename("endpoint")
hub.serve_forever()
