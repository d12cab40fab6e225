"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", metavar="DIR", help="The folder with lungops.toml; else LUNGOPS_HOME, else this folder."),
]
"""Declare it as `home: HomeOption = None` and pass it to `Home.find`."""
