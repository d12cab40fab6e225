"""`lungops regions`."""

from typing import Annotated

import typer

from lungops.cli.options import HomeOption
from lungops.cli.terminal import print_table, printable
from lungops.home import Home

commands = typer.Typer()

VERSIONS = """
    SELECT version, origin, created_at AS since, description AS region FROM region_versions
    WHERE task = :task ORDER BY version"""


@commands.command()
def regions(
    task: Annotated[str | None, typer.Argument(help="Only this task.")] = None, home: HomeOption = None
) -> None:
    """Show each task's acquisition region, how well it holds, its earlier versions, and how to pin it."""
    import json

    from lungops.errors import LungopsError
    from lungops.reporting.sensitivity_text import near_ties, overview
    from lungops.settings.section import suggest
    from lungops.warehouse.connect import open_warehouse

    db = open_warehouse(Home.find(home))
    analyses = dict(db.rows("SELECT task, findings FROM region_analysis ORDER BY task"))
    if task is not None and task not in analyses:
        raise LungopsError(f"No night has searched for a region of the task '{task}'. {suggest(task, analyses)}")
    if not analyses:
        print("No night has searched for a region yet. Add a task to lungops.toml and run `lungops run`.")
    for name in [task] if task else analyses:
        findings = analyses[name]
        print(printable("\n".join([f"== {name}", *overview(findings), ""])))
        if ties := near_ties(findings):
            print_table(["near-tie", "odds ratio", "adjusted p"], ties)
            print()
        print_table(["version", "origin", "since", "region"], db.rows(VERSIONS, task=name))
        if findings["region"] and findings["origin"] == "learned":
            limits = ", ".join(f"{parameter} = {limit:g}" for parameter, limit in findings["region"].items())
            print(
                f"\nTo keep this region, add to lungops.toml:\n[sensitivity.pin]\n{json.dumps(name)} = {{ {limits} }}"
            )
        print()
