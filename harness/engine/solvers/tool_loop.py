"""The built-in tool loop: the run's model, with a search of the memory and file tools."""

import errno
import inspect
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError, create_model

from harness.core.episode import Recall
from harness.core.errors import EpisodeError, ModelError, RunStopped
from harness.core.scenario import Query, spell_date
from harness.engine.blinding import Recalled
from harness.engine.session import Session
from harness.engine.solvers.acting import (
    Acting,
    Replies,
    Trial,
    out_of_steps,
    out_of_time,
    pinned_for,
)
from harness.engine.solvers.events import plain_arguments
from harness.models.backend import Chat, Json

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

_TOOL_NAMES = ("search_memory", "list_files", "read_file", "write_file", "edit_file", "delete_file")
_DEFAULT_MAX_STEPS = 40
_MOST_REPEATS = 3
_PAGE_CHARACTERS = 20_000
_MOST_LISTED = 500
INSTRUCTIONS = (
    "You work for a user in a project folder, through the tools you are given. Paths are relative "
    "to that folder. Notes from earlier work may bear on the request: search your memory before "
    "you act. A project note overrides a global one, a newer note an older one, and the project's "
    "files any note. When the work is done, reply briefly. If you were asked a question and "
    'cannot find the answer, reply "unknown".'
)
NOTHING_FOUND = "No more notes were found."
_ENOUGH = (
    "Your tools returned this, and have no more to give:\n{results}\n\nNow reply to: {request}"
)
_DESCRIBING = threading.Lock()  # or each episode of the first wave would do it


class ToolLoop(Acting):
    @staticmethod
    def replies(session: Session, trial: Trial, turns: Sequence[Query]) -> Replies:
        chat = _Chat(session, trial, turns[0])
        for query in turns:
            try:
                reply = chat.reply_to(query.text)
            finally:
                # On record, or the report could not tell that no recall fired.
                if not any(isinstance(event, Recall) for event in trial.events):
                    silent = Recalled(silence="the agent did not search its memory")
                    trial.show(query.text, [], silent)
            yield reply


def _briefing(session: Session, trial: Trial, query: Query) -> str:
    parts = [INSTRUCTIONS]
    if query.time:
        parts.append(f"Today is {spell_date(query.time)}.")
    if pinned := pinned_for(session, query):
        parts.append(f"Notes that always apply:\n{trial.show(query.text, pinned, None)}")
    return "\n\n".join(parts)


class _Chat:
    """One episode's messages, with the steps and the time that they have used."""

    def __init__(self, session: Session, trial: Trial, first: Query) -> None:
        from harness.models.chat import chat_model_for

        with _DESCRIBING:
            self._forms, self._schemas = _described()
        self._tools = _Tools(session, trial, first)
        self._model = chat_model_for(session.env.model)
        self._backend = session.env.model.backend
        self._setbacks = self._backend.setbacks
        self._trial = trial
        self._messages = _messages(("system", _briefing(session, trial, first)))
        self._steps, self._seconds = 0, 0.0

    def reply_to(self, text: str) -> str:
        trial, most_steps = self._trial, self._trial.max_steps or _DEFAULT_MAX_STEPS
        start, rounds, results = len(self._messages), list[object](), list[str]()
        self._messages += _messages(("user", text))
        while not trial.stopping.is_set():
            # A small model goes on searching for what it has found, as long as it sees any call.
            is_stuck = bool(rounds) and rounds[-_MOST_REPEATS:] == rounds[-1:] * _MOST_REPEATS
            if is_stuck:
                told = _ENOUGH.format(results="\n\n".join(dict.fromkeys(results)), request=text)
                self._messages[start:] = _messages(("user", told))
            started = time.monotonic()
            reply = self._model.answer(Chat([*self._messages], [] if is_stuck else self._schemas))
            self._spend(time.monotonic() - started)
            self._messages.append(reply)
            if not reply.tool_calls:
                return str(reply.text)
            if reply.text:
                trial.said(str(reply.text))
            # All are logged first: the model wrote each before it saw the result of any.
            for call in reply.tool_calls:
                trial.tool(call["name"], plain_arguments(call["args"]))
            rounds.append([(call["name"], call["args"]) for call in reply.tool_calls])
            self._steps += len(reply.tool_calls)
            if self._steps > most_steps:
                raise out_of_steps(most_steps)
            for call in reply.tool_calls:
                results.append(used := self._use(call))
                self._messages += _messages(
                    {"role": "tool", "content": used, "tool_call_id": call["id"]}
                )
        raise RunStopped("the run was stopped")

    def _spend(self, seconds: float) -> None:
        """Only the model's time counts: ours, as in loading an embedder, is not the agent's."""
        self._seconds += seconds
        if (timeout := self._trial.timeout) and self._seconds > timeout:
            if self._backend.setbacks > self._setbacks:
                raise ModelError(f"the task's {timeout:g} s ran out while the service was failing")
            raise out_of_time(timeout)

    def _use(self, call: Mapping[str, Any]) -> str:
        """The tool's result, or the model's mistake in words that are the same in every episode."""
        if (form := self._forms.get(name := call["name"])) is None:
            return f"Error: there is no tool {name}."
        try:
            return str(getattr(self._tools, name)(**dict(form.model_validate(call["args"]))))
        except ValidationError:
            return f"Error: {name} takes these arguments: {', '.join(form.model_fields)}."
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise  # the harness's fault, not the model's
            return f"Error: {getattr(error, 'strerror', None) or error}."


class FileTools:
    """Each raises OSError or ValueError for a mistake that the model can mend."""

    def __init__(self, workdir: Path) -> None:
        self._root = workdir.resolve()

    def list_files(self, path: str = ".") -> str:
        """List the files in a folder and in all folders below it."""
        if not (folder := self._inside(path)).is_dir():
            raise ValueError(f"{path} is not a folder")
        found = (file.relative_to(self._root) for file in folder.rglob("*") if not file.is_dir())
        names = sorted(str(name) for name in found if ".git" not in name.parts)
        if more := names[_MOST_LISTED:]:
            names[_MOST_LISTED:] = [f"[{len(more)} more; list a folder further down]"]
        return "\n".join(names) or "(no files)"

    def read_file(self, path: str, offset: int = 0) -> str:
        """Read a text file. A long one comes in pages; offset counts characters."""
        text, end = self._read(path), offset + _PAGE_CHARACTERS
        more = f"\n[the file goes on; read it again with offset={end}]" if text[end:] else ""
        return text[offset:end] + more or "(empty)"

    def write_file(self, path: str, content: str) -> str:
        """Create a text file, or replace all of its content."""
        file, data = self._inside(path), content.encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace a passage that stands exactly once in a file."""
        text = self._read(path)
        if (count := text.count(old)) != 1:
            raise ValueError(f"that passage stands {count} times in {path}, not once")
        return self.write_file(path, text.replace(old, new))

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        (self._inside(str(Path(path).parent)) / Path(path).name).unlink()
        return f"Deleted {path}."

    def _read(self, path: str) -> str:
        return self._inside(path).read_bytes().decode()

    def _inside(self, path: str) -> Path:
        resolved = Path(os.path.realpath(self._root / path))
        if not resolved.is_relative_to(self._root):
            raise ValueError(f"{path} is outside the working folder")
        return resolved


class _Tools(FileTools):
    def __init__(self, session: Session, trial: Trial, first: Query) -> None:
        self._session, self._trial, self._first = session, trial, first

    @cached_property
    def _root(self) -> Path:  # type: ignore[override]
        """Most questions use no file, and then no folder is made."""
        try:
            return self._trial.workdir.resolve()
        except OSError as error:  # which would pass for the model's mistake
            raise EpisodeError(f"cannot make the working folder: {error}") from None

    def search_memory(self, query: str) -> str:
        """Search your notes from earlier work by meaning."""
        recalled = self._session.recall(replace(self._first, text=query))
        return self._trial.show(query, [], recalled) or NOTHING_FOUND


@cache  # describing them takes longer than all the rest of an episode
def _described() -> tuple[dict[str, type[BaseModel]], list[Json]]:
    """The arguments that each tool takes, and the tools as a model is shown them."""
    from langchain_core.utils.function_calling import convert_to_openai_tool

    forms = {name: _form_of(getattr(_Tools, name)) for name in _TOOL_NAMES}
    return forms, list(map(convert_to_openai_tool, forms.values()))


def _form_of(method: Callable[..., str]) -> type[BaseModel]:
    _, *parameters = inspect.signature(method).parameters.values()
    fields: Json = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    return create_model(method.__name__, __doc__=method.__doc__, **fields)


def _messages(said: tuple[str, str] | Json) -> "list[BaseMessage]":
    from langchain_core.messages import convert_to_messages

    return convert_to_messages([said])
