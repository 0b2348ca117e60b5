"""The `harness` command. Each module in `commands` is the subcommand of the same name."""

import gc
import pkgutil
import sys
from importlib import import_module

import typer

from harness.cli import commands
from harness.errors import InputError, RunStopped


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Does memory help your agent, by how much, and why?",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        callback=lambda: None,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name.rstrip("_"))(command)
    return app


def main() -> None:
    gc.set_threshold(50_000)  # records are many and hold no cycles, so seldom look for any
    try:
        build_app()(prog_name="harness")
    except (InputError, RunStopped) as error:
        from harness.secrets import redact

        print(f"error: {redact(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
