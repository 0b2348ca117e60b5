"""Keeping LangChain from sending prompts to LangSmith because of an ambient setting."""

import os
import sys

_SWITCHES = (
    *("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"),
    *("LANGCHAIN_HANDLER", "LANGSMITH_GATEWAY"),
)


def stop_tracing() -> None:
    """For the whole process, so that it holds in users' adapters too. Imports nothing."""
    for name in _SWITCHES:
        os.environ.pop(name, None)
    # Once imported, it may have read the variables for good.
    if langsmith := sys.modules.get("langsmith"):
        langsmith.configure(enabled=False)
