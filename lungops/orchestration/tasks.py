"""Airflow tasks that call the stage runner. XCom carries batch numbers, and asset events the night's id."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, get_current_context, task, task_group
from airflow.sdk.exceptions import AirflowFailException

from lungops.errors import LungopsError, Outage
from lungops.home import Home
from lungops.orchestration.layout import pool_name
from lungops.orchestration.notify import notify
from lungops.stages.names import Stage

if TYPE_CHECKING:
    from lungops.stages.night import Night


def whole_stage(stage: Stage, *, publishes: Asset | None = None) -> Any:
    """Add one task that runs the stage."""

    @task(task_id=str(stage), outlets=[publishes] if publishes else [])
    def run() -> None:
        from lungops.stages.runner import run_stage

        with _step(stage) as night:
            run_stage(night, stage)
            _publish(night, publishes)

    return run()


def batched_stage(stage: Stage, *, publishes: Asset, devices: tuple[str, ...] = ("cpu",)) -> Any:
    """Add a task that finds the missing work, one mapped task a device that does it, and one that concludes."""

    @task(multiple_outputs=False)
    def prepare() -> list[dict[str, Any]]:
        from lungops.stages.runner import begin_stage

        with _step(stage) as night:
            return [batch._asdict() for batch in begin_stage(night)]

    @task
    def work(batch: dict[str, Any]) -> None:
        from lungops.stages.night import Batch
        from lungops.stages.runner import work_on

        with _step(stage) as night:
            work_on(night, Batch(**batch))

    @task(multiple_outputs=False)
    def share(batches: list[dict[str, Any]], device: str) -> list[dict[str, Any]]:
        return [batch for batch in batches if batch["device"] == device]

    # On a quiet night the mapped tasks are skipped, and the later stages must still hear of it.
    @task(trigger_rule="none_failed", outlets=[publishes])
    def finish() -> None:
        from lungops.stages.runner import end_stage

        with _step(stage) as night:
            end_stage(night)
            _publish(night, publishes)

    @task_group(group_id=str(stage))
    def group() -> None:
        batches, last = prepare(), finish()
        for device in devices:
            own = share.override(task_id=f"{device}_batches")(batches, device) if len(devices) > 1 else batches
            work.override(task_id=f"work_{device}", pool=pool_name(device), queue=device).expand(batch=own) >> last

    return group()


@task(retries=0)
def check_gates() -> None:
    """Turn the run red if validation stopped a task's training."""
    from lungops.stages import runner

    with _step(Stage.validate) as night:
        runner.check_gates(night)


@task
def announce_flags() -> None:
    """Notify of the scans that fell outside a region tonight."""
    with _step(Stage.flag) as night:
        query = "SELECT count(DISTINCT scan_id) FROM scan_flags WHERE verdict = 'outside' AND since_run_id = :run_id"
        if n := night.db.scalar(query, run_id=night.run_id):
            notify("new_flags", f"scans newly outside their acquisition region: {n}.", get_current_context())


@contextmanager
def _step(stage: Stage) -> Iterator[Night]:
    """Open the night and wait for its turn. A mistake that a retry cannot mend fails the task at once."""
    from lungops.stages.runner import open_night
    from lungops.warehouse.turns import turn

    try:
        night = replace(open_night(Home.find(), _night_id()), stage=str(stage))
        with turn(night.db, night.run_id, on_wait=lambda: print("Waiting for another night's stage to end.")):
            yield night
    except Outage:
        raise
    except LungopsError as error:
        raise AirflowFailException(str(error)) from None


def _night_id() -> str:
    """Return the id of the run that began this night: the newest that published to this DAG, else this one."""
    context = get_current_context()
    events = [event for events in context["triggering_asset_events"].values() for event in events]
    newest = max(events, key=lambda event: event.timestamp).extra if events else {}
    return newest.get("night", context["run_id"])


def _publish(night: Night, asset: Asset | None) -> None:
    if asset:
        get_current_context()["outlet_events"][asset].extra = {"night": night.run_id}
