"""`lungops run`."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from lungops.cli.options import HomeOption
from lungops.cli.terminal import printable, progress_bar
from lungops.home import Home
from lungops.stages.names import Stage

commands = typer.Typer()


@commands.command()
def run(
    home: HomeOption = None,
    until: Annotated[Stage, typer.Option(help="The last stage to run.", case_sensitive=False)] = Stage.flag,
) -> None:
    """Run one night in the foreground, doing only what is missing."""
    from lungops.stages.runner import open_night, run_stages

    night = replace(open_night(Home.find(home)), tracker=progress_bar)
    for stage in run_stages(night, until, on_wait=lambda: print("Waiting for another night to end.", flush=True)):
        print(stage_line(stage), flush=True)
        query = "SELECT item, message FROM notices WHERE run_id = :run_id AND stage = :stage ORDER BY item"
        for item, message in night.db.rows(query, run_id=stage.run_id, stage=stage.stage):
            print(printable(f"  {item}: {message}"))
    print("`lungops status` shows the results and anything that was rejected.")


def stage_line(stage: Any) -> str:
    """Describe a row of `stage_runs`."""
    counts = f"{stage.n_computed} computed, {stage.n_reused} reused, {stage.n_failed} rejected"
    return f"{stage.stage:<9}{stage.seconds:7.1f} s  {counts}"
