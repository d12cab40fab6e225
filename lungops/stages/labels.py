"""Filling the clinical values and labels, at the end of ingest."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungops.digests import digest
from lungops.sources.labelling import absent_column, label_cohort
from lungops.sources.records import CohortRecords, Lesion
from lungops.sources.tables import MAX_BYTES
from lungops.stages.care.tombstones import Tombstones

if TYPE_CHECKING:
    from lungops.stages.night import Night
    from lungops.warehouse.database import Database

VERSION = 2
"""Raise it when the same tables would give other values or labels."""

_PATIENTS = "SELECT DISTINCT cohort, patient_id FROM lungops.scan WHERE patient_id IS NOT NULL"
_LESIONS = """SELECT cohort, lesion_id, patient_id, name, manifest_row, reader_ratings,
    CASE status WHEN 'ready' THEN volume_mm3 END AS volume_mm3
FROM lungops.lesion WHERE patient_id IS NOT NULL"""


def refresh(night: Night) -> None:
    """Rebuild `clinical_value`, `table_row` and `label` in one transaction, if anything that they follow from changed.

    An absent table raises Outage and leaves the labels as they are. An unreadable one gives no labels, and a notice.
    """
    inputs = _inputs_digest(night)
    if inputs != night.db.scalar("SELECT digest FROM lungops.label_inputs"):
        _rebuild(night, inputs)
    for item, message in night.db.scalar("SELECT notices FROM lungops.label_inputs").items():
        night.notice(item, message)


def _inputs_digest(night: Night) -> str:
    cohorts, tasks = night.settings.cohorts, night.settings.tasks
    return digest(
        VERSION,
        {name: (one.model_dump(), _contents(one.manifest), _contents(one.clinical)) for name, one in cohorts.items()},
        {name: task.model_dump() for name, task in tasks.items()},
        [
            night.db.scalar(f"SELECT md5(string_agg(one::text, '' ORDER BY one::text)) FROM ({query}) one")
            for query in (_PATIENTS, _LESIONS)
        ],
    )


def _contents(path: Path | None) -> str | None:
    if path is None or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.sha256(file.read(MAX_BYTES + 1)).hexdigest()


def _rebuild(night: Night, inputs: str) -> None:
    records = {name: _read_cohort(night, name) for name in night.settings.cohorts}
    with night.db.transaction() as db:
        db.execute("LOCK lungops.label_inputs")
        for table in ("label_inputs", "label", "clinical_value", "table_row"):
            db.execute(f"DELETE FROM lungops.{table}")
        for name, cohort in records.items():
            db.insert("table_row", ({"cohort": name, **row._asdict()} for row in cohort.rows))
            db.insert("clinical_value", _clinical_rows(name, cohort))
        notices = {f"tables of {name}": " ".join(one.warnings) for name, one in records.items() if one.warnings}
        notices |= _write_labels(night, db, records)
        db.insert("label_inputs", [{"digest": inputs, "notices": json.dumps(notices)}])
    # The next stage joins these at once, and without statistics Postgres compares every row with every other.
    night.db.execute("ANALYZE lungops.scan, lungops.lesion, lungops.label, lungops.clinical_value, lungops.table_row")


def _read_cohort(night: Night, name: str) -> CohortRecords:
    patients = night.db.rows(f"{_PATIENTS} AND cohort = :name ORDER BY patient_id", name=name)
    lesions = night.db.rows(f"{_LESIONS} AND cohort = :name ORDER BY lesion_id", name=name)
    records = CohortRecords(
        night.settings.cohorts[name], [row.patient_id for row in patients], [Lesion(*row[1:]) for row in lesions]
    )
    records.leave_out(Tombstones(night, name).has_patient)
    return records


def _clinical_rows(cohort: str, records: CohortRecords) -> Iterator[dict[str, Any]]:
    for patient_id, patient in records.patients.items():
        shared = [(None, name, value) for name, value in patient.values.items()]
        own = [(key, name, value) for name, values in patient.lesion_values.items() for key, value in values.items()]
        for lesion_id, name, value in (*shared, *own):
            yield {
                "cohort": cohort,
                "patient_id": patient_id,
                "lesion_id": lesion_id,
                "name": name,
                "value": value.value,
                "source_value": value.source_value,
                "problem": value.problem,
            }


def _write_labels(night: Night, db: Database, records: dict[str, CohortRecords]) -> dict[str, str]:
    """Return a notice for each task that one of its cohorts has no column for."""
    notices = {}
    for task in night.settings.tasks.values():
        for cohort in dict.fromkeys((task.train, *task.external)):
            rows = (
                {"cohort": cohort, "patient_id": patient, "lesion_id": lesion, "task": task.name, **label._asdict()}
                for patient, lesion, label in label_cohort(task, records[cohort], records[task.train])
            )
            db.insert("label", rows)
            if reason := absent_column(task, records[cohort]):
                notices[f"{task.name} in {cohort}"] = reason
    return notices
