"""A model's files, in a folder of the user's or in the Hugging Face cache."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness.cache import Cache, cache_folder
from harness.core.console import say
from harness.core.errors import InputError
from harness.core.secrets import redact
from harness.core.text import digest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when huggingface_hub is imported

# Neither code nor pickles are ever fetched.
_DESCRIPTION = ["*.json", "*.jinja", "*.model", "*.txt"]
_WEIGHTS = ["model.safetensors", "model-*.safetensors", "*/model.safetensors"]
_OTHER_COPIES = ["onnx/*", "openvino/*", "coreml/*", "original/*", "checkpoint-*", ".*"]


@dataclass(frozen=True)
class Snapshot:
    """One version of a model. The weights of one on the hub are there only after `download`."""

    name: str
    revision: str  # the hub's commit, or a digest of a folder's files
    folder: Path
    on_hub: bool

    @property
    def config(self) -> Any:
        return read_json(self.folder / "config.json")

    def download(self) -> None:
        if self.on_hub and _downloaded(self.name, self.revision, _WEIGHTS, _has_weights) is None:
            say(f"downloading {self.name}")
            _fetch(self.name, self.revision, _WEIGHTS)


def find_snapshot(name: str, revision: str | None = None) -> Snapshot:
    """The model in the folder `name`, else on the hub. What is downloaded needs no network."""
    if not name:
        raise InputError("a local model needs a name or a folder")
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if name.startswith((".", "~")) or folder.is_absolute():
            raise InputError(f"unknown model {name!r}: no such folder")
        return _on_hub(name, revision)
    if revision:
        raise InputError(f"{name} is a folder, so it has no revision {revision!r}")
    files = _matching(folder, _DESCRIPTION + _WEIGHTS)
    _require_a_model(name, files)
    return Snapshot(name, files_digest(folder, files), folder.resolve(), on_hub=False)


def stop_ids(folder: Path) -> list[int]:
    """The tokens that end a reply. Chat models often list more in one file than in the other."""
    found: set[int] = set()
    for name in ("config.json", "generation_config.json"):
        stated = read_json(folder / name).get("eos_token_id")
        found.update([stated] if isinstance(stated, int) else stated or [])
    return sorted(found)


def files_digest(folder: Path, files: Iterable[str]) -> str:
    return digest([(file, _content_digest(folder / file)) for file in files])


def read_json(path: Path) -> Any:
    """One of a model's settings files. Most are optional, so a missing one is empty."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None


@cache
def _on_hub(name: str, revision: str | None) -> Snapshot:
    from huggingface_hub import list_repo_files

    try:
        folder = _downloaded(name, revision, _DESCRIPTION, _is_described)
        if folder is None:
            _require_a_model(name, list_repo_files(name, revision=revision))
            folder = _fetch(name, revision, _DESCRIPTION)
    except InputError:
        raise
    except Exception as error:  # the hub's own, and those of its HTTP client
        cause = redact(str(error).strip().partition("\n")[0])
        raise InputError(
            f"unknown model {name!r}: it is no folder, and Hugging Face did not give it ({cause})"
        ) from None
    return Snapshot(name, folder.name, folder, on_hub=True)


def _downloaded(
    name: str, revision: str | None, patterns: list[str], complete: Callable[[Path], bool]
) -> Path | None:
    with suppress(FileNotFoundError):
        folder = _fetch(name, revision, patterns, offline=True)
        # Another program may have fetched a few files and no list of the rest.
        if complete(folder):
            return folder
    return None


def _fetch(name: str, revision: str | None, patterns: list[str], offline: bool = False) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            name,
            revision=revision,
            allow_patterns=patterns,
            ignore_patterns=_OTHER_COPIES,
            local_files_only=offline,
        )
    )


def _is_described(folder: Path) -> bool:
    return all(_matching(folder, [file]) for file in ("*tokenizer*.json", "config*.json"))


def _has_weights(folder: Path) -> bool:
    shards = read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    return bool(_matching(folder, _WEIGHTS)) and all((folder / name).exists() for name in shards)


def _require_a_model(name: str, files: list[str]) -> None:
    if not _filter(files, ["config.json", "modules.json"]):
        raise InputError(f"{name} is not a model: it has no config.json")
    if not _filter(files, _WEIGHTS):
        raise InputError(
            f"{name} has no model.safetensors. Weights in other formats can hold code, and are "
            "not loaded. If you trust them, write them to a folder with save_pretrained()"
        )


def _matching(folder: Path, patterns: list[str]) -> list[str]:
    files = (path for depth in ("*", "*/*") for path in folder.glob(depth) if path.is_file())
    return _filter((path.relative_to(folder).as_posix() for path in files), patterns)


def _filter(files: Iterable[str], patterns: list[str]) -> list[str]:
    from huggingface_hub.utils import filter_repo_objects  # type: ignore[attr-defined]

    return sorted(
        filter_repo_objects(files, allow_patterns=patterns, ignore_patterns=_OTHER_COPIES)
    )


def _content_digest(path: Path) -> str:
    """Gigabytes are read once, and again only when the file has been touched."""
    status = path.stat()
    key = digest(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with closing(Cache(cache_folder() / "models" / "digests.sqlite")) as known:
        found = known.get([key])
        if not found:
            with path.open("rb") as file:
                found = {key: hashlib.file_digest(file, "sha256").digest()}
            known.put(found)
    return found[key].hex()
