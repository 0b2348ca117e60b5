"""From the command line that a user typed to one that works in the episode's folder."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.core.errors import InputError
from harness.processes import is_known, syntax_error

if TYPE_CHECKING:
    from tree_sitter import Node

PLACEHOLDER = "{prompt}"
PROMPT_VARIABLE = "HARNESS_PROMPT"

_SHELL = re.compile(r"(?:ba|da|z|k)?sh")
_INTERPRETER = re.compile(rf"{_SHELL.pattern}|(?:python|pypy)[\d.]*|node|bun|deno|ruby|perl|php")
_LAUNCHER = re.compile(rf"{_INTERPRETER.pattern}|run|tsx|env|exec|nohup|source|java|Rscript")
_CODE_FOLLOWS = re.compile(r"-[A-Za-z]*[cepr]|--eval|--print")
_SHELL_CODE_FOLLOWS = re.compile(r"-[a-z]*c[a-z]*")
_VALUE_FOLLOWS = re.compile(r"-[a-z]*[oOWX]")
_RUNS_ITS_ARGUMENTS = ("eval", "ssh")
_STARTS_WITH_A_COMMAND = ("program", "list", "pipeline", "redirected_statement")
# What stands for the prompt, and where nothing can, by the parser's kinds of node.
_VALUE = f'"${{{PROMPT_VARIABLE}}}"'
_SPELLINGS = {
    "word": _VALUE,
    "string_content": _VALUE.strip('"'),
    "raw_string": f"'{_VALUE}'",
    "ansi_c_string": f"'{_VALUE}$'",
}
_EXPANSION = "a word with $(...), ${...} or `...`"
_UNSAFE = dict.fromkeys(("expansion", "subscript", "arithmetic_expansion"), _EXPANSION) | {
    "heredoc_body": "a here-document",
    "ERROR": "a construct that is not understood",
}


@dataclass
class CommandLine:
    """`script` is for a shell. It gets the prompt from a variable, which no shell runs as code."""

    script: str = ""
    files: list[Path] = field(default_factory=list)  # the user's own, that the line names

    @classmethod
    def parse(cls, typed: str) -> "CommandLine":
        line = cls()
        line.script = line._rewritten(typed)
        return line

    @property
    def missing_program(self) -> str | None:
        """The first program, if it is plain that it cannot be started."""
        first = _parsed(self.script)
        while first.children and first.type in _STARTS_WITH_A_COMMAND:
            first = first.children[0]
        if first.type != "command" or not (words := _words(first)):
            return None
        program = _unquoted(words[0], os.fsencode(self.script))
        return None if re.search("[$`~]", program) or is_known(program) else program

    def _rewritten(self, script: str) -> str:
        source, root = os.fsencode(script), _parsed(script)
        if root.has_error and syntax_error(script):
            return script  # for the shell's own message
        edits: dict[tuple[int, int], str] = {}

        def is_left(position: int) -> bool:
            return not any(start <= position < end for start, end in edits)

        for words in map(_words, _commands(root)):
            texts = [_unquoted(word, source) for word in words]
            for place, word in enumerate(words):
                if is_left(word.start_byte) and (new := self._word(texts[place], texts[:place])):
                    edits[word.byte_range] = shlex.quote(new)
        for found in re.finditer(re.escape(PLACEHOLDER).encode(), source):
            if is_left(found.start()):
                edits[found.span()] = _spelling(root, *found.span(), source)
        for (start, end), new in sorted(edits.items(), reverse=True):
            source = source[:start] + os.fsencode(new) + source[end:]
        return os.fsdecode(source)

    def _word(self, text: str, earlier: list[str]) -> str | None:
        """What a word is to be replaced with, if it is a shell's script or the user's file."""
        program, flag = _program_before(earlier), earlier[-1] if earlier else ""
        if _SHELL.fullmatch(program) and _SHELL_CODE_FOLLOWS.fullmatch(flag):
            return self._rewritten(text)
        if (
            PLACEHOLDER in text
            and _INTERPRETER.fullmatch(program)
            and _CODE_FOLLOWS.fullmatch(flag)
        ):
            raise _unsafe(f"the code of {program}")
        if PLACEHOLDER in text and earlier and earlier[0] in _RUNS_ITS_ARGUMENTS:
            raise _unsafe(f"an argument of {earlier[0]}")
        # Any other name, such as the README.md of `cat README.md`, is the working folder's.
        is_started = _LAUNCHER.fullmatch(program) if earlier else "/" in text
        if (is_started or text.startswith(("./", "../"))) and os.path.isfile(text):  # noqa: PTH113
            # Not resolved: a link such as .venv/bin/python means more than its target.
            self.files.append(Path(text).absolute())
            return str(self.files[-1])
        return None


def _parsed(script: str) -> "Node":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    # A plain word of the same length, since braces mean something to the grammar.
    plain = script.replace(PLACEHOLDER, "_" * len(PLACEHOLDER))
    return Parser(Language(tree_sitter_bash.language())).parse(os.fsencode(plain)).root_node


def _commands(node: "Node") -> Iterator["Node"]:
    if node.type == "command":
        yield node
    if node.type != "string":  # quoted text is rewritten only as a whole
        for child in node.children:
            yield from _commands(child)


def _words(command: "Node") -> list["Node"]:
    """The program and its arguments. The grammar gives those after `> file` to the redirection."""
    words = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    for redirect in command.parent.children_by_field_name("redirect") if command.parent else ():
        words += redirect.children_by_field_name("destination")[1:]
    return words


def _unquoted(word: "Node", source: bytes) -> str:
    text = os.fsdecode(source[word.start_byte : word.end_byte])
    match word.type:
        case "command_name" | "concatenation":
            return "".join(_unquoted(piece, source) for piece in word.children)
        case "raw_string":
            return text[1:-1]
        case "string":
            return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
    return re.sub(r"\\(.)", r"\1", text)


def _program_before(words: list[str]) -> str:
    """The name of the last word that is neither an option, an option's value nor a variable."""
    for index in reversed(range(len(words))):
        is_value = index > 0 and _VALUE_FOLLOWS.fullmatch(words[index - 1])
        if not (is_value or re.match(r"-|\w+=", words[index])):
            return words[index].rpartition("/")[2]
    return ""


def _spelling(root: "Node", start: int, end: int, source: bytes) -> str:
    """The variable, as it has to be quoted where this placeholder stands."""
    around = []  # the kinds of node, from the inside out
    node = root.descendant_for_byte_range(start, end)
    while node:
        around.append(node.type)
        node = node.parent
    if around[0] == "comment" or (around[0] != "raw_string" and source.endswith(b"\\", 0, start)):
        return PLACEHOLDER
    if places := [_UNSAFE[kind] for kind in around if kind in _UNSAFE]:
        raise _unsafe(places[-1])
    if around[0] not in _SPELLINGS or "string" in around[2:]:  # a command within quotes
        raise _unsafe(_EXPANSION)
    return _SPELLINGS[around[0]]


def _unsafe(place: str) -> InputError:
    return InputError(
        f"{PLACEHOLDER} stands in {place}, where a prompt could run as code. "
        "Make it an argument of its own, or read the prompt from standard input"
    )
