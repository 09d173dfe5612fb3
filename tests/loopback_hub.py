"""A stand-in for the Hugging Face Hub on 127.0.0.1, with just enough of its API to download and upload datasets."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class LoopbackHub:
    """Serves `{repo_id: {path: bytes}}`. `requests` lists each (method, path)."""

    def __init__(self, repos):
        self.repos = repos
        self.requests = []
        self.private = set()
        self.large_files = {}
        self.token = "hf_loopback"  # needed to write
        self.revision = "a1b2c3d4" * 5
        self.status = None  # set it to answer every request with this error

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def env(self, folder):
        """Variables that point a subprocess at this hub, with its cache in `folder`."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(folder / "hf"),
            "HF_HUB_CACHE": str(folder / "hf" / "hub"),
            "HF_ASSETS_CACHE": str(folder / "hf" / "assets"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path))
        found = re.fullmatch(r"(/api)?/datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path)
        if hub.status or not found or found[2] not in hub.repos:
            return self._send(hub.status or 404, b"{}", {} if hub.status else {"X-Error-Code": "RepoNotFound"})
        _, repo, action, revision, name = found.groups()
        files = hub.repos[repo]
        if revision not in (None, "main", hub.revision):
            return self._send(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        if action == "resolve" and name not in files:
            return self._send(404, b"{}", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.revision})
        if action == "resolve":
            return self._send(200, files[name], {"ETag": f'"{_oid(files[name])}"', "X-Repo-Commit": hub.revision})
        if action == "tree":
            answer = [
                {"type": "file", "path": each, "size": len(data), "oid": _oid(data)}
                for each, data in files.items()
                if each.startswith(name)
            ]
        else:
            answer = {"id": repo, "sha": hub.revision, "siblings": [{"rfilename": each} for each in files]}
            answer["private"] = repo in hub.private
        self._send(200, json.dumps(answer).encode(), {"Content-Type": "application/json"})

    do_HEAD = do_GET

    def do_POST(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.command == "PUT":
            hub.large_files[path.rpartition("/")[2]] = body
            return self._send(200, b"", {})
        if self.headers["Authorization"] != f"Bearer {hub.token}":
            status, answer = 401, {"error": "Invalid credentials"}
        else:
            status, answer = _write(hub, path, body)
        self._send(status, json.dumps(answer).encode(), {"Content-Type": "application/json"})

    do_PUT = do_POST

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _write(hub, path, body):
    if path == "/api/repos/create":
        asked = json.loads(body)
        repo = f"{asked['organization']}/{asked['name']}"
        status = 409 if repo in hub.repos else 200
        if status == 200 and (asked.get("private") or asked.get("visibility") == "private"):
            hub.private.add(repo)
        hub.repos.setdefault(repo, {})
        return status, {"url": f"{hub.url}/datasets/{repo}"}
    if path == "/api/validate-yaml":
        return 200, {}
    if path.endswith("/preupload/main"):
        modes = {
            each["path"]: "lfs" if each["path"].endswith(".gz") else "regular" for each in json.loads(body)["files"]
        }
        return 200, {
            "files": [{"path": name, "uploadMode": mode, "shouldIgnore": False} for name, mode in modes.items()]
        }
    if path.endswith("/info/lfs/objects/batch"):
        objects = json.loads(body)["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{hub.url}/large/{each['oid']}"}}
        return 200, {"transfer": "basic", "objects": objects}
    if found := re.fullmatch(r"/api/datasets/([^/]+/[^/]+)/commit/main", path):
        for line in map(json.loads, body.splitlines()[1:]):
            file = line["value"]
            data = hub.large_files[file["oid"]] if line["key"] == "lfsFile" else base64.b64decode(file["content"])
            hub.repos[found[1]][file["path"]] = data
        return 200, {"commitUrl": f"{hub.url}/datasets/{found[1]}/commit/{hub.revision}", "commitOid": hub.revision}
    return 404, {}


def _oid(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
