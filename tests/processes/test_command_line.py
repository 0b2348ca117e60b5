import os
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness.core.errors import InputError
from harness.processes import shell
from harness.processes.command_line import PROMPT_VARIABLE, CommandLine


@pytest.mark.parametrize(
    "line",
    [
        "printf '<%s>' {prompt}",
        "printf %s '<{prompt}>'",
        'printf %s "<{prompt}>" | cat',
        "sh -c 'printf \"<%s>\" {prompt}'",
        "env A=b bash -euo pipefail -c \"printf %s '<{prompt}>'\"",
        'sh -c \'printf "<%s>" "$1"\' sh {prompt}',
        'P={prompt}; printf "<%s>" "$P"',
        "printf %s $'\\x3c{prompt}\\x3e' # it's {prompt}",
        'P=$(printf "<%s>" {prompt}); printf %s "$P"',
        'printf %s "$(printf "<")é{prompt}>" | sed 1s/é//',
    ],
)
@settings(max_examples=8)
@given(prompt=st.text("ab '\"`$();\\\n*{}é", min_size=1))
@example(prompt='it\'s "$(echo run)"; `echo run` * {prompt} \\n')
def test_the_prompt_stays_text(line, prompt):
    script = CommandLine.parse(line).script
    variables = {"PATH": os.environ["PATH"], PROMPT_VARIABLE: prompt}
    printed = subprocess.check_output([shell(), "-c", script], env=variables, text=True)
    assert printed == f"<{prompt}>"


@pytest.mark.parametrize(
    "line",
    [
        f"{sys.executable} -c 'print(\"{{prompt}}\")'",
        "sh -c \"node -e 'say({prompt})'\"",
        "eval tool {prompt}",
        "eval 2>/dev/null tool {prompt}",
        "if true; then eval {prompt}; fi",
        "echo $(( {prompt} ))",
        'tool "$(echo {prompt})"',
        "tool <<END\n{prompt}\nEND",
    ],
)
def test_a_prompt_in_code_is_refused(line):
    with pytest.raises(InputError, match="argument of its own"):
        CommandLine.parse(line)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("python -u agent.py", "python -u {here}/agent.py"),
        ("uv run agent.py --config ./notes.md", "uv run {here}/agent.py --config {here}/notes.md"),
        ("./agent.py | cat", "{here}/agent.py | cat"),
        ("sh -c 'python agent.py'", "sh -c 'python {here}/agent.py'"),
        ("if :; then ./agent.py; fi", "if :; then {here}/agent.py; fi"),
        ("cat notes.md > ./agent.py", "cat notes.md > ./agent.py"),
        ("python of_the_task.py", "python of_the_task.py"),
    ],
)
def test_only_the_users_own_files_are_anchored(tmp_path, monkeypatch, line, expected):
    monkeypatch.chdir(tmp_path)
    for name in ("agent.py", "notes.md"):
        (tmp_path / name).touch()
    parsed = CommandLine.parse(line)
    assert parsed.script == expected.format(here=tmp_path)
    assert len(parsed.files) == expected.count("{here}")


@pytest.mark.parametrize(
    ("line", "missing"),
    [
        ("shopt -s nullglob; cat *", None),
        ("say() { echo a; }; say", None),
        ("for f in *; do :; done", None),
        ("A=1; (true)", None),
        ("A=1 no-such-tool", "no-such-tool"),
        (__file__, __file__),  # not executable
    ],
)
def test_only_a_program_that_the_shell_lacks_is_missing(line, missing):
    assert CommandLine.parse(line).missing_program == missing


@given(st.text("xy =-'\"\\;|<>()$\n\0"))
def test_a_line_with_nothing_to_change_is_kept(line):
    assert CommandLine.parse(line).script == line
