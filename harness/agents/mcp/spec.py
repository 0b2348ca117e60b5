"""What a user types after `mcp:`: where the server is, and how its tools are to be used."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from harness.agents.command import check_pass_env
from harness.agents.mcp.tools import Tool, parsed
from harness.core.errors import InputError, unknown
from harness.core.secrets import redact
from harness.models.endpoint import check_url
from harness.plugins.specs import split_options
from harness.processes import search_path

_FIXED = "with."  # in front of the name of a tool's argument
_URL = re.compile(r"\w+://")
_OPTIONS_AT_THE_END = re.compile(r"""\?[A-Za-z][\w.-]*=[^'"]*$""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_OF_A_SHELL = re.compile(r"&&?|\|\|?|;|\d?[<>].*")
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_SHARE_OF_TIMEOUT = 0.9  # a silent server is then its own fault, and not an adapter that hung


class Use(BaseModel):
    """The options."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    write: str = ""  # TOOL or TOOL:ARGUMENT, like the next two
    search: str = ""
    forget: str = ""
    reads: str = ""  # tools that change nothing, between commas
    steps: PositiveInt = 20
    token_env: str | None = None


@dataclass(kw_only=True)
class Server:
    """Either `url` or `command` is set. Both may still hold placeholders."""

    url: str = ""
    command: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[Path] = ()  # the user's own, that the command names
    passed: Sequence[str] = ()  # names of the user's variables
    fixed: Mapping[str, str] = field(default_factory=dict)  # for each tool that takes them
    use: Use = field(default_factory=Use)
    timeout: float = 300  # of one request
    shared: bool | None = None  # whether its instances have one memory, once that is known
    restorable: bool | None = None  # whether a copy of its folder is its memory, likewise
    identity: tuple[str, str] | None = None  # its name and version, likewise

    @property
    def has_namespace(self) -> bool:
        return "{namespace}" in self.url or self.fixes("namespace")

    def fixes(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in value for value in self.fixed.values())

    def users_to_ask(self, user: str | None) -> list[str | None]:
        """For whom a search is made: the user, and everybody if the server keeps the two apart."""
        return [user, None] if user is not None and self.fixes("user") else [user]

    def fixed_for(self, tool: Tool, values: Mapping[str, str]) -> dict[str, Any]:
        """The tool's fixed arguments, but for those with a placeholder that has no value."""
        in_json = {
            name: json.dumps(value, ensure_ascii=False)[1:-1] for name, value in values.items()
        }
        return {
            name: filled(text, values)
            if "string" in tool.kinds(name)
            else parsed(filled(text, in_json))
            for name, text in self.fixed.items()
            if name in tool.arguments and values.keys() >= set(_PLACEHOLDER.findall(text))
        }


def split_spec(typed: str) -> tuple[str, dict[str, str]]:
    """The address or the line, and the options. A URL keeps the parameters that are its own."""
    typed = typed.strip()
    if not _URL.match(typed):
        options = _OPTIONS_AT_THE_END.search(typed)
        return (typed[: options.start()], split_options(options[0])[1]) if options else (typed, {})
    address, _, query = typed.partition("?")
    ours, theirs = list[str](), list[str]()
    for pair in filter(None, query.split("&")):
        name = pair.partition("=")[0]
        is_option = name in (*Use.model_fields, "k", "budget") or name.startswith(_FIXED)
        (ours if is_option else theirs).append(pair)
    return address + "?" * bool(theirs) + "&".join(theirs), split_options("?" + "&".join(ours))[1]


def parse_server(
    place: str, options: Mapping[str, str], passed: Sequence[str], timeout: float
) -> Server:
    fixed = {n.removeprefix(_FIXED): value for n, value in options.items() if n.startswith(_FIXED)}
    use = _use({name: value for name, value in options.items() if not name.startswith(_FIXED)})
    for value in fixed.values():
        _require_known(value, ["namespace", "user", *(["id", "time"] if use.write else [])])
    server = Server(fixed=fixed, use=use, timeout=timeout * _SHARE_OF_TIMEOUT)
    if _URL.match(place):
        check_url(place, "an MCP server's URL")
        _require_known(place, ["namespace"])
        server.url = place
        return server
    words = _words(place)
    first = next((n for n, word in enumerate(words) if not _ASSIGNMENT.match(word)), None)
    if first is None:
        raise InputError("write a command line or a URL after mcp:, as in 'mcp:python server.py'")
    server.variables, server.passed = dict(word.split("=", 1) for word in words[:first]), passed
    check_pass_env(passed)
    if not (
        program := shutil.which(words[first], path=server.variables.get("PATH", search_path()))
    ):
        raise InputError(f"mcp: the program {redact(words[first])} was not found")
    # Not resolved: a link such as .venv/bin/python means more than its target.
    paths = {word: Path(word).absolute() for word in words[first + 1 :] if _is_a_path(word)}
    arguments = [str(paths.get(word, word)) for word in words[first + 1 :]]
    server.command = [str(Path(program).absolute()), *arguments]
    named = [*([Path(program).absolute()] if "/" in words[first] else []), *paths.values()]
    server.files = [path for path in named if path.is_file()]
    return server


def filled(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def _use(options: dict[str, str]) -> Use:
    if mistyped := [name for name in options if name not in Use.model_fields]:
        raise unknown("option of mcp", mistyped[0], [*Use.model_fields, f"{_FIXED}ARGUMENT"])
    try:
        use = Use.model_validate(options)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"option {problem['loc'][0]}: {problem['msg']}") from None
    if bool(use.write) != bool(use.search) or (use.forget and not use.write):
        raise InputError("mcp: to call tools directly, name both, as in ?write=TOOL&search=TOOL")
    return use


def _words(line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"mcp: cannot split the command line into words: {error}") from None
    if operator := next(filter(_OF_A_SHELL.fullmatch, words), None):
        raise InputError(f"mcp: no shell runs the line, so put {operator} within sh -c '...'")
    return list(map(os.path.expanduser, words))


def _is_a_path(word: str) -> bool:
    """A bare word such as `run` is not one, even beside a file of that name."""
    return bool(set(word) & set("./")) and os.path.exists(word)  # noqa: PTH110 (a long name raises)


def _require_known(text: str, known: Sequence[str]) -> None:
    for name in _PLACEHOLDER.findall(text):
        if name not in known:
            choices = ", ".join(f"{{{each}}}" for each in known)
            raise InputError(f"mcp: {{{name}}} cannot stand in {redact(text)}. Use {choices}")
