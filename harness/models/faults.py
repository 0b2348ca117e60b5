"""What a failed call to a service means."""

import json
import math
import re
import ssl
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

from pydantic import ValidationError

from harness.core.errors import ModelError, causes
from harness.core.secrets import redact

_LONGEST_MESSAGE = 500
_MOST_SEARCHED = 4000
_NO_CONNECTION = "ConnectError|ConnectTimeout|ConnectionRefused|NewConnection|NameResolution"
_BAD_TEMPERATURE = "the model does not take this temperature; add ?temperature=default"
_BAD_OPTION = "the model does not take one of the options"
_NOT_TLS = re.compile("wrong.version.number|record.layer.failure", re.IGNORECASE)
_PLAIN_HTTP = "the service does not speak HTTPS; try http://"
_TIMED_OUT = "no reply came in time; raise the option timeout=SECONDS"


class FaultKind(Enum):
    PASSING = auto()  # likely to work next time
    OVERLOAD = auto()  # likely to work with fewer calls at once
    RATE_LIMIT = auto()  # the same, after a longer wait
    UNREACHABLE = auto()
    EMPTY = auto()  # paid for, so tried again only once
    REJECTED = auto()  # for a reason that we do not know
    THIS_REQUEST = auto()  # other requests may work
    EVERY_REQUEST = auto()


class Unsupported(ModelError):
    """A request to the gateway that the run's model or embedder cannot be given."""


class Fault(Exception):
    """One failed attempt. `wait` is the pause that the service asked for, in seconds."""

    def __init__(self, kind: FaultKind, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.wait = wait

    def told(self, keys: Iterable[str]) -> str:
        """The message in one line, fit for a log. Clipped last, as half a key cannot be found."""
        return " ".join(redact(str(self), keys).split())[:_LONGEST_MESSAGE]


# A status alone misleads: Gemini answers 400 to a wrong key, Anthropic 400 to an empty account and
# OpenAI 429 to an exhausted quota. Gemini words a limit for the minute as "exceeded your quota".
_BY_WORDING = (
    (
        r"insufficient_quota|credit balance|billing_(error|hard_limit)|API usage limits"
        r"|PerDay|limit: 0\b|Payment Required",
        FaultKind.EVERY_REQUEST,
        "the quota or credit is used up",
    ),
    (r"API_KEY_INVALID|invalid_api_key", FaultKind.EVERY_REQUEST, "the key was refused"),
    (
        r"model_not_found|not_found_error|(invalid|unknown|not a valid) model"
        r"|model.{0,100}(not found|does not exist)",
        FaultKind.EVERY_REQUEST,
        "the service has no such model",
    ),
    (
        r"context[ _]?(length|window|size|limit)|(prompt|input) is too long|request[ _]too[ _]large"
        r"|maximum number of tokens|maximum model length",
        FaultKind.THIS_REQUEST,
        "the prompt is too long; lower --budget, or state the model's limit with ?window=TOKENS",
    ),
    (
        r"content_(filter|policy)|invalid_prompt|moderation",
        FaultKind.THIS_REQUEST,
        "the service's filter blocked the prompt",
    ),
    (
        r"temperature\W+(is|does) (not|deprecated)",
        FaultKind.EVERY_REQUEST,
        _BAD_TEMPERATURE,
    ),
    (
        r"unexpected keyword argument|unsupported_parameter|top_p\W+is not|support thinking"
        r"|invalid think value",
        FaultKind.EVERY_REQUEST,
        _BAD_OPTION,
    ),
)

_BY_STATUS = {
    401: (FaultKind.EVERY_REQUEST, "the key is wrong or missing"),
    402: (FaultKind.EVERY_REQUEST, "the quota or credit is used up"),
    403: (FaultKind.EVERY_REQUEST, "the key may not be used for this"),
    404: (FaultKind.EVERY_REQUEST, "the service has nothing at this address"),
    408: (FaultKind.OVERLOAD, "the service timed out"),
    409: (FaultKind.PASSING, "the service met a conflict"),
    413: (FaultKind.THIS_REQUEST, "the request is too long"),
    429: (FaultKind.RATE_LIMIT, "the rate limit was reached"),
    503: (FaultKind.OVERLOAD, "the service is overloaded"),
    529: (FaultKind.OVERLOAD, "the service is overloaded"),
}


def diagnose(error: Exception) -> Fault:
    """The fault behind an exception from an HTTP client, a provider's SDK or LangChain."""
    if isinstance(error, Fault):
        return error
    if type(error) is ValueError and error.args and isinstance(error.args[0], dict):
        return from_error_in_reply(error.args[0])  # as LangChain's clients pass it on
    chain = causes(error)
    for cause in chain:
        if status := _status(cause):
            response: Any = getattr(cause, "response", None)
            said = str(cause)
            with suppress(AttributeError, RuntimeError):  # no response, or one that was not read
                said = response.text  # which has the codes that some SDKs' messages leave out
            return from_model_service(status, said, getattr(response, "headers", {}))
    described = f"{type(error).__name__}: {error}"
    if tls := next((cause for cause in chain if isinstance(cause, ssl.SSLError)), None):
        if isinstance(tls, ssl.SSLCertVerificationError):
            return _untrusted(tls.verify_message)
        if _NOT_TLS.search(str(tls)):
            return Fault(FaultKind.EVERY_REQUEST, _PLAIN_HTTP)
    if any(_named(cause, _NO_CONNECTION) for cause in chain):
        return _unreachable(described)
    if any(_named(cause, "Timeout") for cause in chain):
        return Fault(FaultKind.OVERLOAD, _TIMED_OUT)
    if isinstance(error, ValidationError):
        described = first_problem(error)
    return _from_wording(described, f"({described})") or _broken(described)


def from_transfer(code: int, said: str, sent: bool) -> Fault:
    """What an error of libcurl means, before the request was `sent` or after."""
    import pycurl  # which a run with a local model never loads

    if code in (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE):
        return _untrusted(said)
    if _NOT_TLS.search(said):
        return Fault(FaultKind.EVERY_REQUEST, _PLAIN_HTTP)
    if not sent:
        return _unreachable(said)
    if code == pycurl.E_OPERATION_TIMEDOUT:
        return Fault(FaultKind.OVERLOAD, _TIMED_OUT)
    return _broken("the connection dropped" if code == pycurl.E_ABORTED_BY_CALLBACK else said)


def _untrusted(why: str) -> Fault:
    advice = "name the file of its authority in SSL_CERT_FILE"
    said = f"the service's certificate is not trusted ({why}); {advice}"
    return Fault(FaultKind.EVERY_REQUEST, said)


def _unreachable(why: str) -> Fault:
    return Fault(FaultKind.UNREACHABLE, f"cannot connect to the service ({why})")


def _broken(why: str) -> Fault:
    return Fault(FaultKind.PASSING, f"the reply was broken or cut short ({why})")


def from_status(status: int, said: str, headers: Mapping[str, str]) -> Fault:
    """What an HTTP status means at any service."""
    kind, meaning = _BY_STATUS.get(status) or (
        (FaultKind.PASSING, "the service failed")
        if status >= 500
        else (FaultKind.REJECTED, "the service rejected the request")
    )
    return Fault(kind, f"{meaning} {_quote(status, said)}", asked_wait(headers, said))


def from_model_service(status: int, said: str, headers: Mapping[str, str]) -> Fault:
    by_wording = _from_wording(said, _quote(status, said)) if status < 500 else None
    return by_wording or from_status(status, said, headers)


def from_relayed(protocol: str, status: int, said: str, headers: Mapping[str, str]) -> Fault:
    """What is wrong with one system's request says nothing of the others', so the run goes on."""
    quote = _quote(status, said)
    if status in (404, 405, 501) and not _from_wording(said, quote):
        return Fault(FaultKind.THIS_REQUEST, f"the service does not speak /{protocol} {quote}")
    fault = from_model_service(status, said, headers)
    if fault.kind is FaultKind.REJECTED or str(fault).startswith((_BAD_OPTION, _BAD_TEMPERATURE)):
        fault.kind = FaultKind.THIS_REQUEST
    return fault


def from_error_in_reply(error: object) -> Fault:
    """Gateways send status 200 before the model has begun, and a later failure in the body."""
    said = json.dumps({"error": error}, ensure_ascii=False, default=str)
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return from_model_service(int(code), said, {})
    quote = _quote(200, said)
    return _from_wording(said, quote) or Fault(FaultKind.PASSING, f"the service failed {quote}")


def _from_wording(said: str, quote: str) -> Fault | None:
    for pattern, kind, meaning in _BY_WORDING:
        if re.search(pattern, said[:_MOST_SEARCHED], re.IGNORECASE):
            return Fault(kind, f"{meaning} {quote}")
    return None


def asked_wait(headers: Mapping[str, str], said: str = "") -> float | None:
    """The seconds in Retry-After (a number or a date), retry-after-ms or Gemini's retryDelay."""
    retry_after = headers.get("retry-after", "")
    in_body = re.search(r"retryDelay\W+([\d.]+)s", said)
    for text, unit in (
        (headers.get("retry-after-ms", ""), 0.001),
        (retry_after, 1),
        (in_body[1] if in_body else "", 1),
    ):
        with suppress(ValueError):
            if math.isfinite(seconds := float(text) * unit):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(mktime_tz(date) - time.time(), 0)
    return None


def first_problem(error: ValidationError) -> str:
    """Without the input, which pydantic clips so that a key in it could not be hidden."""
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"]), first["msg"]])


def _quote(status: int, said: str) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        said = json.loads(said)["error"]["message"]
    return f"(HTTP {status}: {said})"


def _status(error: BaseException) -> int | None:
    for status in (
        getattr(error, "status_code", None),
        getattr(getattr(error, "response", None), "status_code", None),
        getattr(error, "code", None),
    ):
        if isinstance(status, int) and 300 <= status < 600:
            return status
    return None


def _named(error: BaseException, pattern: str) -> bool:
    # By name, because the SDKs stand on different copies of httpx and are all optional.
    return re.search(pattern, type(error).__name__) is not None
