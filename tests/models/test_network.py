"""Gateways, proxies and certificates."""

import datetime
import socket
import ssl
import threading
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hosted_rig import connect, in_turn  # noqa: F401
from loopback import Loopback, Response, error

from harness.core.errors import InputError, ModelError, RunStopped
from harness.models.chat import chat_model_for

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


@pytest.fixture
def self_signed(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    tomorrow = now + datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, tomorrow)
    pem, plainly = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plainly)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem")

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as caller, suppress(ssl.SSLError):
                    context.wrap_socket(caller, server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}/v1"


def test_an_untrusted_certificate_stops_the_run_at_the_first_try(connect, ask, self_signed):
    model = connect(f"openai:m?base_url={self_signed}")
    with pytest.raises(RunStopped, match=r"not trusted.*SSL_CERT_FILE"):
        ask(model)
    assert model.backend.setbacks == 1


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


def test_a_socks_proxy_is_refused_by_name(connect, proxied):
    with Loopback() as server, pytest.raises(InputError, match=r"all_proxy.*no_proxy"):
        proxied("all_proxy", server.root.replace("http", "socks5"))
        connect(server.spec())
