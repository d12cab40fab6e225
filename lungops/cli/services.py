"""`lungops up` and `lungops down`."""

import typer

from lungops.cli.options import HomeOption
from lungops.home import Home

commands = typer.Typer()


@commands.command()
def down(home: HomeOption = None) -> None:
    """Stop whatever of this home still runs, its Postgres included."""
    from lungops.warehouse.connect import private_server

    print("Stopped Postgres." if private_server(Home.find(home)).stop() else "Nothing was running.")
