"""A stand-in for the Hugging Face Hub, on loopback. It has the calls that our commands need."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT, TOKEN = "c" * 40, "hf_stand_in"


class Hub(ThreadingHTTPServer):
    """`repos` has the files of each repository, by path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.messages, self.requests = {}, [], 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub, path = self.server, self.where()
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if path == "/api/validate-yaml":
            return self.send({})
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send({"error": "Invalid username or password"}, 401)
        if path == "/api/repos/create":
            repo = "{organization}/{name}".format_map(json.loads(body))
            hub.repos.setdefault(repo, {})
            return self.send({"url": f"{hub.url}/{repo}"})
        repo, call = re.fullmatch(r"/api/models/(.+?/.+?)/(.+)/main", path).groups()
        if call == "preupload":
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return self.send({"files": [file | mode for file in json.loads(body)["files"]]})
        header, *files = (json.loads(line)["value"] for line in body.splitlines())
        hub.messages.append(header["summary"])
        hub.repos[repo] |= {file["path"]: base64.b64decode(file["content"]) for file in files}
        return self.send({"commitUrl": f"{hub.url}/{repo}/commit/{COMMIT}", "commitOid": COMMIT})

    def do_GET(self):
        repo, rest = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(.*)", self.where()).groups()
        files = self.server.repos.get(repo)
        if files is None:
            return self.send({"error": "Repository not found"}, 404, "RepoNotFound")
        if rest.startswith("/resolve/"):
            return self.send(files[rest.split("/", 3)[3]])
        if rest.startswith("/tree/"):
            entries = [
                {"type": "file", "path": name, "size": len(data), "oid": digest(data)}
                for name, data in files.items()
            ]
            return self.send(entries)
        siblings = [{"rfilename": name} for name in files]
        return self.send({"id": repo, "sha": COMMIT, "siblings": siblings})

    def do_HEAD(self):
        self.do_GET()

    def where(self):
        self.server.requests += 1
        return unquote(urlsplit(self.path).path)

    def send(self, content, status=200, code=""):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        headers = {"Content-Length": len(data), "ETag": f'"{digest(data)}"', "X-Error-Code": code}
        for name, value in (headers | {"X-Repo-Commit": COMMIT}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def digest(data):
    return hashlib.sha1(data).hexdigest()
