"""Triggering one night in a running Airflow and following it to its end."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from lungops.errors import LungopsError
from lungops.orchestration.layout import dag_id
from lungops.orchestration.services import Services
from lungops.stages.names import Stage
from lungops.stages.night import Night
from lungops.stages.runner import check_gates, stage_row


def night_through_airflow(services: Services, night: Night) -> Iterator[Any]:
    """Yield each stage's row of `stage_runs` as it ends. Raises if a DAG run fails or a gate closes."""
    if paused := sorted(services.client.paused_dag_ids() & set(map(dag_id, Stage))):
        raise LungopsError(f"The night would never end: {', '.join(paused)} is paused. Resume it in the Airflow UI.")
    began = services.client.trigger(dag_id(Stage.ingest), night.run_id)["run_after"]
    for stage in Stage:
        services.wait_until(partial(_has_ended, services, night, stage, began))
        yield stage_row(night, stage)
    services.wait_until(lambda: all(run["end_date"] for run in services.client.runs_since(began)))
    check_gates(night)


def _has_ended(services: Services, night: Night, stage: Stage, began: str) -> bool:
    failed = [run["dag_id"] for run in services.client.runs_since(began) if run["state"] == "failed"]
    row = stage_row(night, stage)
    if row and row.status == "done":
        return True
    if dag_id(stage) in failed:
        cause = row.error if row and row.error else f"see the logs in {services.log('').parent / 'logs'}"
        raise LungopsError(f"The stage {stage} failed: {cause}")
    return False
