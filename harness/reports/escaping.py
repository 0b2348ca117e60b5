"""Users' text stays text, whatever it is written into."""

import re

# Terminal escapes, and the marks that reorder text on screen.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
_MARKDOWN = re.compile(
    r"""[\\`*\[\]|~$#]
    | (?<![^\W_])_ | _(?![^\W_])  # inside a word, an underscore is plain
    | &(?=\#?\w+;)                # an entity
    | :(?=//|\w+:) | (?<=www)\.   # links and emoji that need no brackets
    | ^[-+=](?!\d)                # lists and underlined headings
    """,
    re.VERBOSE,
)
_NUMBERED = re.compile(r"^(\d+)([.)] )")
_MENTION = re.compile(r"(?<!\w)@|@(?!\d)")  # in a pull request, it would notify someone
_ENTITIES = str.maketrans({"<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a row's \\ these would be its arguments
    | {"`": r"\textasciigrave{}"}  # after ! or ?, it would make a ligature
)
# pdfLaTeX stops at these, so there they print as their code points.
_BEYOND_PDFTEX = re.compile("[^\x00-\x7fÀ-ÏÑ-Ýß-ïñ-ýÿ]")
LATEX_COMMANDS = (
    r"\ifdefined\Umathchar\providecommand\harnesschar[2]{#1}"
    r"\else\providecommand\harnesschar[2]{[U+#2]}\fi"
)


def printable(text: str) -> str:
    """The text with control characters spelled out, line breaks and tabs excepted."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def markdown(text: str) -> str:
    """One line that renders as `text` in a paragraph, a list or a table's cell."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", _one_line(text))
    return _MENTION.sub("@&NoBreak;", _NUMBERED.sub(r"\1\\\2", escaped)).translate(_ENTITIES)


def markdown_block(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}\n{printable(code)}\n{fence}"


def latex(text: str) -> str:
    """Needs LATEX_COMMANDS."""
    escaped = re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))
    return _BEYOND_PDFTEX.sub(lambda c: rf"\harnesschar{{{c[0]}}}{{{ord(c[0]):04X}}}", escaped)


def spreadsheet(text: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    line = _one_line(text)
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
