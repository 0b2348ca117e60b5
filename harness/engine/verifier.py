"""A task's script, which decides whether the work in a folder passes."""

import re
import threading
from pathlib import Path

from harness.core.errors import AdapterError, EpisodeError, InputError
from harness.core.scenario import VERIFIER, TaskFolder
from harness.core.secrets import hide_known_secrets
from harness.engine.lacking import require_nothing_missed
from harness.engine.workdir import FolderElsewhere, private_folder, remove
from harness.processes import (
    DEFAULT_TIMEOUT_SECONDS,
    base_environment,
    excerpt,
    run_command,
    shell,
    syntax_error,
)
from harness.tasks.reading import read_text

_SHELL_SHEBANG = re.compile(r"#!\s*\S*/(?:env\s+(?:-S\s+)?)?(?:ba|da)?sh\b(.*)")
_NOT_FOUND = re.compile(rf"^{re.escape(VERIFIER)}: [^:]+: (\S+): command not found$", re.MULTILINE)
_SOURCES_A_FILE = re.compile(r"(?:^|[;&|(])\s*(?:source|\.)\s", re.MULTILINE)
_COULD_NOT_START = (126, 127)


def verify(
    folder: TaskFolder, workdir: Path, timeout: float | None, stopping: threading.Event
) -> tuple[bool, str]:
    """Whether the task's script passes the work, and why. Call it once the agent has ended."""
    if workdir.is_symlink() or not workdir.is_dir():
        return False, "the agent removed its working folder"
    script = _plant_verifier(folder, workdir)
    interpreter, timeout = _interpreter(script), timeout or DEFAULT_TIMEOUT_SECONDS
    is_shell = interpreter[0] == shell()
    if is_shell and (mistake := syntax_error(script)):
        raise EpisodeError(f"{VERIFIER} has a syntax error: {mistake}")
    with private_folder() as private:  # not the agent's home, where it may have left settings
        variables = base_environment(private) | {"LANGUAGE": "en"}
        ended = run_command(
            [*interpreter, VERIFIER], workdir, variables, timeout=timeout, stopping=stopping
        )
    require_nothing_missed(VERIFIER, ended.errors)
    said = excerpt(hide_known_secrets(ended.output + ended.errors))
    if ended.status is None:
        raise AdapterError(f"{VERIFIER} did not end within {timeout:g} s")
    reason = ended.how + (f": {said}" if said else "")
    if ended.status < 0:  # like a hang, perhaps by the agent's work
        raise AdapterError(f"{VERIFIER} {reason}")
    if not is_shell and ended.status in _COULD_NOT_START:
        raise EpisodeError(f"{VERIFIER} {reason}")
    if program := _missing_program(script, ended.errors):
        raise EpisodeError(f"{VERIFIER} needs {program}, which is not installed")
    return ended.status == 0, reason


def read_verifier(folder: TaskFolder) -> str:
    if isinstance(folder, FolderElsewhere):
        return folder.read_verifier()
    return read_text(folder.path / VERIFIER)


def _plant_verifier(folder: TaskFolder, workdir: Path) -> str:
    try:
        script = read_verifier(folder)
        workdir.chmod(0o755)
        remove(workdir / VERIFIER)
        (workdir / VERIFIER).write_text(script, encoding="utf-8")
    except (InputError, OSError) as error:
        raise EpisodeError(f"cannot put {VERIFIER} in place: {error}") from None
    return script


def _interpreter(script: str) -> list[str]:
    """Bash for any shell script, since many that name `sh` need it; else what the script names."""
    first_line = script.partition("\n")[0]
    if shebang := _SHELL_SHEBANG.match(first_line):
        return [shell(), *shebang[1].split()]
    named = first_line[2:].split() if first_line.startswith("#!") else []
    return named or [shell()]


def _missing_program(script: str, errors: str) -> str | None:
    """A program that the script itself names. One that comes from the agent's work is a fail."""
    if _SOURCES_A_FILE.search(script):
        return None
    own_words = set(re.findall(r"[\w.+-]+", script))
    return next((name for name in _NOT_FOUND.findall(errors) if name in own_words), None)
