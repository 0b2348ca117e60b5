"""A folder for a user's own adapters, stores, tasks and reports."""

from pathlib import Path

from harness.errors import InputError

FOLDERS = ("agents", "stores", "tasks", "reports")
EXAMPLES = ("agents/newest_first.py", "stores/sqlite_file.py", "tasks/example.jsonl")
NEXT_COMMANDS = (
    "harness check newest_first",
    "harness run tasks/example.jsonl --agent newest_first --store sqlite_file",
)

_PACKAGED = Path(__file__).parent / "examples"


def make_workspace(root: Path) -> dict[str, bool]:
    """Add what is missing and change nothing else. Says for each example whether it was written."""
    try:
        for folder in FOLDERS:
            (root / folder).mkdir(parents=True, exist_ok=True)
        return {name: _copy_if_absent(_PACKAGED / name, root / name) for name in EXAMPLES}
    except OSError as error:
        raise InputError(f"cannot make {error.filename or root}: {error.strerror}") from None


def _copy_if_absent(source: Path, target: Path) -> bool:
    try:
        with target.open("xb") as file:
            file.write(source.read_bytes())
    except FileExistsError:
        return False
    return True
