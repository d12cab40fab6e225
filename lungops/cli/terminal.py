"""Tables and progress bars in the terminal. Users' text is never read as markup or as control codes."""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return CONTROL_CODES.sub("\ufffd", text)


def print_table(columns: Iterable[str], rows: Iterable[Iterable[Any]], indent: str = "") -> None:
    """Print aligned columns. No cell is cut or wrapped, so ids can be copied and lines searched."""
    lines = [[_cell(value) for value in row] for row in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * min(width, 60) for width in widths])
    for line in lines:
        print(indent + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return printable(str(value)).replace("\n", " ")


def progress_bar(items: Iterable[Any], total: int, description: str) -> Iterator[Any]:
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=_console(), transient=True, disable=not sys.stderr.isatty()) as progress:
        yield from progress.track(items, total, description=escape(printable(description)))


def show_log() -> None:
    """Print lungops' own log, such as a network's epochs, above the progress bar."""
    from rich.logging import RichHandler

    log = logging.getLogger("lungops")
    log.addHandler(RichHandler(console=_console(), show_path=False, show_level=False, log_time_format="%X"))
    log.setLevel(logging.INFO)
    log.propagate = False


@cache
def _console() -> Console:
    from rich.console import Console

    return Console(stderr=True)
