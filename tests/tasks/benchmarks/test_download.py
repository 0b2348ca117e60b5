import json
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from pathlib import Path

import benchmark_files
import pytest
from task_files import refusal, scenarios, write

from harness.core import limits


class Makers(BaseHTTPRequestHandler):
    """Redirects once, as GitHub and Hugging Face do, and then sends the server's `reply`."""

    def do_GET(self):
        status, headers, body = 302, {"location": f"/moved{self.path}"}, b""
        if self.path.startswith("/moved"):
            self.server.paths.append(self.path)
            status, headers, body = self.server.reply
        self.send_response(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def serve(monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Makers)
    server.paths = []
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def serve(name, body, status=200, **headers):
        module = import_module(f"harness.tasks.benchmarks.{name}")
        path = module.SOURCE.url.split("/", 3)[3]
        url = f"http://127.0.0.1:{server.server_port}/{path}"
        monkeypatch.setattr(module, "SOURCE", replace(module.SOURCE, url=url))
        server.reply = status, {key.replace("_", "-"): v for key, v in headers.items()}, body
        return server.paths

    yield serve
    server.shutdown()
    server.server_close()


def body(name, tmp_path):
    if name in ("locomo", "longmemeval"):
        return json.dumps(getattr(benchmark_files, name)()).encode()
    if name == "cogmembench":
        return json.dumps(benchmark_files.cogmembench()[0]).encode()
    data = tmp_path / "archive" / "repository-abc" / "data"
    benchmark_files.write_memora(data / "weekly" / "dancer")
    for language in ("en", "zh"):
        write(data / "releases" / "100k" / f"{language}.json", benchmark_files.clonemem(language))
    return Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "archive")).read_bytes()


@pytest.mark.parametrize(
    ("name", "licence"),
    [
        ("locomo", "CC BY-NC 4.0"),
        ("memora", "Apache-2.0"),
        ("clonemem", "Apache-2.0"),
        ("longmemeval", "MIT"),
        ("cogmembench", "MIT"),
    ],
)
def test_a_name_alone_downloads_once(serve, tmp_path, capsys, name, licence):
    paths = serve(name, body(name, tmp_path))
    assert len(scenarios(name)) == len(scenarios(name)) == 1
    assert len(paths) == 1 and licence in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("locomo", {"status": 404}, "answered 404"),
        ("locomo", {"content_length": 10**6}, "complete"),
        ("locomo", {"content_type": "text/html"}, "web page"),
        ("memora", {}, "not a zip file"),
    ],
)
def test_a_failed_download_leaves_nothing(serve, tmp_path, private_cache, name, fault, cause):
    serve(name, b"[", **fault)
    message = refusal(name)
    assert cause in message and f"{name}:PATH" in message
    assert {path.name for path in private_cache.glob("datasets/*/*")} <= {"lock"}
    serve(name, body(name, tmp_path))
    assert scenarios(name)


def test_a_download_is_limited(serve, monkeypatch):
    monkeypatch.setattr(limits, "DOWNLOAD_BYTES", 10)
    serve("locomo", b" " * 11)
    assert "over the limit" in refusal("locomo")
