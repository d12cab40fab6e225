"""The lesions that a task's models learn from and are judged on."""

from typing import NamedTuple

from lungops.settings.tasks import TaskSettings
from lungops.stages.night import Night


class Case(NamedTuple):
    """A lesion with a label or, if censored, only a survival time.

    Attributes:
        person: The patient's id, except that patients who share a scan count as one.
    """

    lesion_id: str
    cohort: str
    patient_id: str
    person: str
    label: float | None
    time_days: float | None
    event: bool | None


def load_cases(night: Night, task: TaskSettings) -> list[Case]:
    """Return the task's cases by lesion id, without external patients who share a scan with the training cohort."""
    twins = night.db.rows(
        """SELECT DISTINCT a.patient_id, b.cohort AS other_cohort, b.patient_id AS other_patient_id
        FROM duplicate_scans d
        JOIN scan a ON a.scan_id = d.scan_id JOIN scan b ON b.scan_id = d.other_scan_id
        WHERE a.cohort = :train""",
        train=task.train,
    )
    seen = {(twin.other_cohort, twin.other_patient_id) for twin in twins if twin.other_cohort in task.external}
    if seen:
        night.notice(
            f"{task.name}: external patients",
            f"{len(seen)} external patient(s) share a scan with {task.train}, so they are scored but not counted in "
            "any metric. The view `duplicate_scans` lists the scans.",
        )
    person = _merged([(twin.patient_id, twin.other_patient_id) for twin in twins if twin.other_cohort == task.train])
    rows = night.db.rows(
        """SELECT lesion_id, cohort, patient_id, value, time_days, event FROM lesion_labels
        WHERE task = :task AND cohort = ANY(:cohorts) ORDER BY lesion_id COLLATE "C" """,
        task=task.name,
        cohorts=[task.train, *task.external],
    )
    return [
        Case(lesion_id, cohort, patient, person.get(patient, patient) if cohort == task.train else patient, *truth)
        for lesion_id, cohort, patient, *truth in rows
        if (cohort, patient) not in seen
    ]


def _merged(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Map each id to the smallest one that a chain of pairs links it to."""
    groups: dict[str, set[str]] = {}
    for pair in pairs:
        group = set().union(*(groups.get(patient, {patient}) for patient in pair))
        groups |= dict.fromkeys(group, group)
    return {patient: min(group) for patient, group in groups.items()}
