"""Gateways, proxies and certificates."""

import datetime
import json
import os
import select
import signal
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hosted_rig import connect, in_turn  # noqa: F401
from loopback import DISCONNECT, HANG, Loopback, Response, completion, error

from harness.core.errors import ModelError, RunStopped
from harness.models.chat import chat_model_for
from harness.models.endpoint import Endpoint
from harness.models.faults import Fault, from_status

# ruff: noqa: F811


@pytest.fixture(params=["plain", "langchain"])
def ask(request):
    if request.param == "plain":
        return lambda model: model("capital")
    return lambda model: chat_model_for(model).invoke("capital").text


def reasoning_model(asked):
    if "max_tokens" in asked.body:
        said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return error(400, said, "unsupported_parameter")
    return str(asked.body["max_completion_tokens"])


def test_a_deployment_that_refuses_max_tokens_gets_the_new_name(connect, ask):
    with Loopback(reasoning_model) as server:
        model = connect(server.spec("my-deployment", max_tokens=99, retries=0))
        assert ask(model) == model("again") == "99"
    assert len(server.requests) == 3


def test_a_known_reasoning_model_gets_nothing_that_it_refuses(connect, ask):
    with Loopback(reasoning_model) as server:
        model = connect(server.spec("openai/o4-mini", max_tokens=99))
        assert ask(model) == "99"
    [asked] = server.requests
    assert "temperature" not in asked.body | model.backend.identity()


@pytest.mark.parametrize(
    ("inside", "raised", "said", "attempts"),
    [
        ({"code": 402, "message": "Add credits"}, RunStopped, "used up.*Add credits", 1),
        ({"code": 429, "message": "Upstream is busy"}, ModelError, "rate limit.*Upstream", 2),
        ({"code": 400, "message": "Over the context length"}, ModelError, "too long", 1),
        ({"message": "The provider broke"}, ModelError, "The provider broke", 2),
    ],
)
def test_an_error_in_a_200_reply_is_that_error(connect, ask, inside, raised, said, attempts):
    with Loopback(Response({"error": inside})) as server, pytest.raises(raised, match=said):
        ask(connect(server.spec(retries=1)))
    assert len(server.requests) == attempts


def test_an_error_beside_half_an_answer_is_tried_again(connect):
    half = {"message": {"content": "Ly"}, "error": {"code": 502, "message": "Dropped"}}
    with Loopback(in_turn(Response({"choices": [half]}), "Paris")) as server:
        assert connect(server.spec())("capital") == "Paris"


class SaysParis(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps(completion("Paris").body).encode()
        self.send_response(200)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def self_signed(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    tomorrow = now + datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, tomorrow)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem, plainly = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plainly)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem")

    with HTTPServer(("127.0.0.1", 0), SaysParis) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://localhost:{server.server_port}/v1"
        server.shutdown()


def test_an_untrusted_certificate_stops_the_run_at_the_first_try(connect, ask, self_signed):
    model = connect(f"openai:m?base_url={self_signed}")
    with pytest.raises(RunStopped, match=r"not trusted.*SSL_CERT_FILE"):
        ask(model)
    assert model.backend.setbacks == 1


def test_a_named_certificate_is_trusted_for_its_own_host(
    connect, self_signed, tmp_path, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "pem"))
    assert connect(f"openai:m?base_url={self_signed}")("capital") == "Paris"
    with pytest.raises(RunStopped, match="not trusted"):
        connect(f"openai:m?base_url={self_signed.replace('localhost', '127.0.0.1')}")("capital")


def test_a_file_that_holds_no_certificates_is_named(connect, self_signed, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent"))
    with pytest.raises(RunStopped, match=r"absent.*SSL_CERT_FILE"):
        connect(f"openai:m?base_url={self_signed}")("capital")


def test_https_to_a_plain_server_is_told_so(connect):
    def refuse():
        with listener.accept()[0] as caller:
            caller.recv(4096)
            caller.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        with pytest.raises(RunStopped, match="does not speak HTTPS"):
            connect(f"openai:m?base_url=https://127.0.0.1:{listener.getsockname()[1]}")("capital")


def test_a_request_is_sent_once_when_a_kept_connection_drops():
    with (
        Loopback(in_turn("first", DISCONNECT, "third")) as server,
        closing(Endpoint(server.url, "", 5, from_status)) as endpoint,
    ):
        endpoint.send("POST", "/v1", {})
        with pytest.raises(Fault, match="connection dropped"):
            endpoint.send("POST", "/v1", {})
        assert len(server.requests) == 2
        assert b"third" in endpoint.send("POST", "/v1", {})


def test_a_line_break_cannot_add_a_header():
    with Loopback() as server, pytest.raises(ValueError, match="control character"):
        Endpoint(server.url, "", 5, from_status).send("POST", "/v1", {}, headers={"a": "b\r\nc: d"})
    assert not server.requests


def test_ctrl_c_ends_a_request_of_the_main_thread():
    def interrupt(_):
        os.kill(os.getpid(), signal.SIGINT)
        return HANG

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Loopback(interrupt) as server, pytest.raises(KeyboardInterrupt):
            Endpoint(server.url, "", 600, from_status).send("POST", "/v1", {})
    finally:
        signal.signal(signal.SIGINT, usual)


def test_many_calls_at_once_outgrow_a_low_limit_of_open_files():
    program = """
import resource, sys
from harness.models import open_backend
from harness.models.backend import Request
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))
backend = open_backend(sys.argv[1], 128)
for call in [backend.submit(Request(str(n), 1)) for n in range(128)]:
    call.result()
"""
    with Loopback(delay=0.5) as server:
        subprocess.run([sys.executable, "-c", program, server.spec(retries=0)], check=True)
    assert len(server.requests) == 128


@pytest.fixture
def proxied(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return monkeypatch.setenv


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy", "ALL_PROXY"])
@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_is_used_however_it_is_written(connect, proxied, variable, scheme):
    with Loopback("direct") as server, Loopback("by proxy") as proxy:
        proxied(variable, scheme + proxy.root.removeprefix("http://"))
        assert connect(server.spec())("a") == "by proxy"
        proxied("no_proxy", "127.0.0.1")
        assert connect(server.spec())("a") == "direct"


def test_a_proxy_gets_its_login(connect, proxied):
    with Loopback("direct") as server, Loopback("by proxy") as proxy:
        proxied("http_proxy", proxy.root.replace("//", "//ola:p%40ss@"))
        assert connect(server.spec())("a") == "by proxy"
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic b2xhOnBAc3M="


def test_a_socks_proxy_is_used(connect, proxied):
    def pass_on():
        with listener.accept()[0] as caller, suppress(OSError):
            caller.recv(64)
            caller.sendall(b"\5\0")  # no login
            ports.append(int.from_bytes(caller.recv(64)[-2:]))
            with socket.create_connection(("127.0.0.1", ports[0])) as target:
                caller.sendall(b"\5\0\0\1" + bytes(6))
                other = {caller: target, target: caller}
                while data := (ready := select.select(other, [], [])[0][0]).recv(4096):
                    other[ready].sendall(data)

    ports = []
    with Loopback("Paris") as server, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=pass_on, daemon=True).start()
        proxied("all_proxy", f"socks5://127.0.0.1:{listener.getsockname()[1]}")
        assert connect(server.spec())("capital") == "Paris"
    assert [f"http://127.0.0.1:{port}" for port in ports] == [server.root]
