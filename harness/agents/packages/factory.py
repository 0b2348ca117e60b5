"""The user's function behind `?store=file.py:factory`."""

import inspect
from typing import Any

from harness.agents.env import Env
from harness.errors import InputError
from harness.specs import import_object


class Factory:
    """The function asks for what it needs by naming its parameters."""

    def __init__(self, reference: str, *offered: str) -> None:
        if ":" not in reference:
            raise InputError(f"write store={reference} as store=file.py:function")
        self.reference = reference
        self._function = import_object(reference)
        if not callable(self._function):
            raise InputError(f"{reference} is not a function. Each history needs a fresh store")
        signature = inspect.signature(self._function)
        offered = ("env", "embeddings", *offered)
        self.wants = [name for name in offered if name in signature.parameters]
        try:
            signature.bind(**dict.fromkeys(self.wants))
        except TypeError as error:
            raise InputError(f"{reference}: {error}. It may take: {', '.join(offered)}") from None

    def __call__(self, env: Env, **more: object) -> Any:
        from harness.agents.packages.embeddings import RunEmbeddings

        offered = {"env": env, "embeddings": RunEmbeddings(env.embedder), **more}
        return self._function(**{name: offered[name] for name in self.wants})
