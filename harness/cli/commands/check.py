from typing import Annotated

import typer
from typer import Argument, Option

from harness.models import DEFAULT_EMBEDDER, DEFAULT_MODEL


def command(
    agent: Annotated[str, Argument(help="A name, file.py:Class or cmd:COMMAND.")],
    model: Annotated[str, Option(help="The model that the adapter may call.")] = DEFAULT_MODEL,
    store: Annotated[str, Option(help="chroma, exact, a Chroma URL or your own.")] = "chroma",
    embedder: Annotated[str, Option(help="A sentence-transformers model.")] = DEFAULT_EMBEDDER,
    timeout: Annotated[int, Option(min=1, help="Seconds for one call of the adapter.")] = 60,
    pass_env: Annotated[
        list[str] | None, Option(help="An environment variable that a cmd: agent may read.")
    ] = None,
    memory_at: Annotated[
        str | None, Option(help="Where a cmd: agent looks for memory, such as AGENTS.md.")
    ] = None,
) -> None:
    """Find out in seconds whether an adapter is sound. Exits 1 if it is not."""
    from harness.agents.check import check_agent
    from harness.agents.check.findings import describe_findings
    from harness.agents.loading import load_agent
    from harness.console import emit
    from harness.engine.services import Services
    from harness.stores import check_store

    loaded = load_agent(agent, pass_env or (), memory_at)
    check_store(store)
    with Services(model=model, embedder=embedder, store=store) as services:
        loaded.preflight(services.calls.backend)
        findings = check_agent(loaded, services, timeout)
    emit(describe_findings(loaded.label, findings))
    raise typer.Exit(1 if any(finding.failed for finding in findings) else 0)
