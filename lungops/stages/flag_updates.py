"""The flag stage's work: a task's analysis from its predictions, and the rows that follow from it."""

import json
from typing import Any

import pandas as pd

from lungops.sensitivity.analysis import analyse
from lungops.sensitivity.flags import FlagRule
from lungops.sensitivity.study import Study
from lungops.stages.night import Night
from lungops.warehouse.database import Database

OUTCOMES = """
    SELECT lesion_id AS case_id, cohort, feature_set || ' / ' || head AS method, is_failure::int AS failed, score,
        is_out_of_fold
    FROM {view} WHERE task = :task AND is_failure IS NOT NULL AND NOT is_baseline"""
HISTORY_COLUMNS = ["task", "scan_id", "region_version", "verdict", "distance", "reason", "expected_failure"]


def analyse_task(night: Night, task: str, cases_query: str) -> dict[str, Any]:
    """Return the findings from the task's out-of-fold failures, tested on its second split and external cohorts."""
    settings = night.settings.sensitivity
    cases = _with_parameters(night.db.frame(cases_query, task=task))
    outcomes, second_split = (
        night.db.frame(OUTCOMES.format(view=view), task=task) for view in ("predictions", "assessment_predictions")
    )
    is_training = outcomes["is_out_of_fold"].astype(bool)
    findings = analyse(
        Study.of(cases, outcomes[is_training]),
        settings,
        pinned=settings.pinned(task),
        second_split=Study.of(cases, second_split),
        external={str(cohort): Study.of(cases, rows) for cohort, rows in outcomes[~is_training].groupby("cohort")},
    ).findings
    if night.settings.tasks[task].kind == "regression":
        findings["summary"] = findings["flag_rule"]["summary"] = "a regression task has no failures to learn from"
    return findings


def store_analysis(db: Database, run_id: str, task: str, digest: str, findings: dict[str, Any]) -> None:
    """Replace the task's analysis, under a new version if the region differs from the last one."""
    region = {"origin": findings["origin"], "description": findings["description"] or "no region"}
    last = db.rows("SELECT * FROM region_version WHERE task = :task ORDER BY version DESC LIMIT 1", task=task)
    version = last[0].version if last else 0
    if not last or (last[0].origin, last[0].description) != tuple(region.values()):
        version += 1
        limits = findings["region"] and json.dumps(findings["region"])
        db.insert("region_version", [{"task": task, "version": version, **region, "limits": limits, "run_id": run_id}])
    row = {"task": task, "digest": digest, "version": version, "findings": json.dumps(findings)}
    db.insert("region_analysis", [row], replace_on=("task",))


def store_flags(db: Database, run_id: str, task: str, stale: list[Any]) -> None:
    """Flag the scans, which come with their previous flag, by the stored analysis. Changes go into the history."""
    if not stale:
        return
    ((version, rule),) = db.rows(
        "SELECT version, findings -> 'flag_rule' FROM region_analysis WHERE task = :task", task=task
    )
    flags = FlagRule.from_json(rule).flag(pd.DataFrame([scan.parameters for scan in stale], dtype=float))
    rows, changes = [], []
    for scan, flag in zip(stale, flags.to_dict("records"), strict=True):
        since = scan.since_run_id if scan.verdict == flag["verdict"] else run_id
        row = {"task": task, "scan_id": scan.scan_id, "digest": scan.digest, "region_version": version, **flag}
        rows.append({**row, "since_run_id": since})
        distance = None if pd.isna(flag["distance"]) else flag["distance"]
        if (scan.verdict, scan.distance, scan.region_version) != (flag["verdict"], distance, version):
            context = {"cohort": scan.cohort, "patient_id": scan.patient_id, "previous_verdict": scan.verdict}
            changes.append({**{name: row[name] for name in HISTORY_COLUMNS}, **context, "run_id": run_id})
    db.insert("scan_flag", rows, replace_on=("task", "scan_id"))
    db.insert("flag_change", changes)


def _with_parameters(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.drop(columns="parameters").join(pd.DataFrame(list(cases["parameters"]), dtype=float))
