"""From the command line that a user typed to one that works in the episode's folder."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.errors import InputError
from harness.processes import is_known

PLACEHOLDER = "{prompt}"
PROMPT_VARIABLE = "HARNESS_PROMPT"

_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>'"\\]+""", re.DOTALL)
_TOKEN = re.compile(rf"(?P<word>(?>{_PIECE.pattern})++)|[<>][<>&|]*|[;&|()\n]", re.DOTALL)
_ASSIGNMENT = re.compile(r"\w+=")
_SHELL = re.compile(r"(?:ba|da|z|k)?sh")
_INTERPRETER = re.compile(rf"{_SHELL.pattern}|(?:python|pypy)[\d.]*|node|bun|deno|ruby|perl|php")
_LAUNCHER = re.compile(rf"{_INTERPRETER.pattern}|run|tsx|env|exec|nohup|source|java|Rscript")
_CODE_FOLLOWS = re.compile(r"-[A-Za-z]*[cepr]|--eval|--print")
_SHELL_CODE_FOLLOWS = re.compile(r"-[a-z]*c[a-z]*")
_VALUE_FOLLOWS = re.compile(r"-[a-z]*[oOWX]")
_RUNS_ITS_ARGUMENTS = ("eval", "ssh")


@dataclass
class CommandLine:
    """`script` is for a shell. It gets the prompt from a variable, which no shell runs as code."""

    script: str = ""
    files: list[Path] = field(default_factory=list)  # the user's own, that the line names

    @classmethod
    def parse(cls, typed: str) -> "CommandLine":
        line = cls()
        line.script = line._rewrite(typed)
        return line

    @property
    def missing_program(self) -> str | None:
        """The first program, if it is plain that it cannot be started."""
        tokens = (it for it in _TOKEN.finditer(self.script) if not _ASSIGNMENT.match(it[0]))
        if not (first := next(tokens, None)) or not first["word"]:
            return None
        program, defined_here = _unquoted(first[0]), re.match(r"\s*\(", self.script[first.end() :])
        return None if defined_here or re.search("[$`~]", program) or is_known(program) else program

    def _rewrite(self, script: str) -> str:
        earlier: list[str] = []  # the words so far of the command at hand
        redirected = False

        def rewrite(token: re.Match[str]) -> str:
            nonlocal redirected
            word, was_redirected, redirected = token["word"], redirected, token[0][0] in "<>"
            if token[0] == "<<" and PLACEHOLDER in script[token.end() :]:
                raise _unsafe("a here-document")
            if not word:
                if not redirected:
                    earlier.clear()
                return token[0]
            if was_redirected or (not earlier and _ASSIGNMENT.match(word)):
                return _with_prompt(word)
            rewritten = self._word(word, earlier)
            earlier.append(_unquoted(word))
            return rewritten

        return _TOKEN.sub(rewrite, script)

    def _word(self, word: str, earlier: list[str]) -> str:
        text, before = _unquoted(word), _program_before(earlier)
        flag = earlier[-1] if earlier else ""
        if _SHELL.fullmatch(before) and _SHELL_CODE_FOLLOWS.fullmatch(flag):
            return shlex.quote(self._rewrite(text))
        if PLACEHOLDER in word:
            if _INTERPRETER.fullmatch(before) and _CODE_FOLLOWS.fullmatch(flag):
                raise _unsafe(f"the code of {before}")
            if earlier and earlier[0] in _RUNS_ITS_ARGUMENTS:
                raise _unsafe(f"an argument of {earlier[0]}")
            return _with_prompt(word)
        # Any other name, such as the README.md of `cat README.md`, is the working folder's.
        is_started = _LAUNCHER.fullmatch(before) if earlier else "/" in text
        if (is_started or text.startswith(("./", "../"))) and _is_file(text):
            # Not resolved: a link such as .venv/bin/python means more than its target.
            self.files.append(Path(text).absolute())
            return shlex.quote(str(self.files[-1]))
        return word


def _program_before(words: list[str]) -> str:
    """The name of the last word that is neither an option nor an option's value."""
    for index in reversed(range(len(words))):
        is_value = index > 0 and _VALUE_FOLLOWS.fullmatch(words[index - 1])
        if not (words[index].startswith("-") or is_value or _ASSIGNMENT.match(words[index])):
            return words[index].rpartition("/")[2]
    return ""


def _unquoted(word: str) -> str:
    def text(piece: re.Match[str]) -> str:
        if piece[0][0] == '"':
            return re.sub(r'\\([$`"\\])', r"\1", piece[0][1:-1])
        return {"'": piece[0][1:-1], "\\": piece[0][1:]}.get(piece[0][0], piece[0])

    return _PIECE.sub(text, word)


def _with_prompt(word: str) -> str:
    if PLACEHOLDER in word and re.search(r"`|\$[(\[{]", word):
        raise _unsafe("a word with $(...), ${...} or `...`")
    value = f"${{{PROMPT_VARIABLE}}}"
    by_quote = {'"': value, "'": f"'\"{value}\"'"}
    return _PIECE.sub(
        lambda piece: piece[0].replace(PLACEHOLDER, by_quote.get(piece[0][0], f'"{value}"')), word
    )


def _is_file(text: str) -> bool:
    try:
        return Path(text).is_file()
    except OSError:  # too long to be a name
        return False


def _unsafe(place: str) -> InputError:
    return InputError(
        f"{PLACEHOLDER} stands in {place}, where a prompt could run as code. "
        "Make it an argument of its own, or read the prompt from standard input"
    )
