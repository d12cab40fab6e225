"""The `lungops` command. Each module here that has `commands` adds to it, and imports heavy things only when run."""

import pkgutil
import sys
from importlib import import_module

import typer

from lungops.cli.terminal import printable
from lungops.errors import LungopsError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Nightly data platform for lung CT research. Start with `lungops demo` or `lungops init`.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for found in pkgutil.iter_modules(__path__):
        if commands := getattr(import_module(f"{__name__}.{found.name}"), "commands", None):
            app.add_typer(commands)
    return app


def main() -> None:
    try:
        build_app()(prog_name="lungops")
    except (LungopsError, OSError) as error:
        sys.exit(f"Error: {printable(str(error))}")
