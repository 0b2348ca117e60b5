"""Looking into a user's module. An adapter's own interpreter does so too, with no packages."""

import inspect
from types import ModuleType
from typing import Any

from harness.core.errors import InputError, unknown


def member(module: ModuleType, source: str, name: str) -> Any:
    if not hasattr(module, name):
        public = [each for each in vars(module) if not each.startswith("_")]
        raise unknown(f"name in {source}", name, public)
    return getattr(module, name)


def only_class(module: ModuleType, source: str, method: str) -> Any:
    classes = {
        value
        for value in vars(module).values()
        if inspect.isclass(value) and value.__module__ == module.__name__ and hasattr(value, method)
    }
    if len(classes) != 1:
        raise InputError(
            f"{source} has {len(classes)} classes with {method}(); name one as {source}:Class"
        )
    return classes.pop()


def type_of(target: Any, parameter: inspect.Parameter) -> Any:
    """By its annotation, or else its default."""
    kind = parameter.annotation
    if isinstance(kind, str):  # one at a time: others may name what only a type checker imports
        function = inspect.unwrap(target.__init__ if inspect.isclass(target) else target)
        try:
            kind = eval(kind, getattr(function, "__globals__", {}))
        except NameError:
            kind = parameter.empty
    if kind is parameter.empty:
        return str if parameter.default in (None, parameter.empty) else type(parameter.default)
    return kind
