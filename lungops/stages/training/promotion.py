"""Turning a task's finished fits into its leaderboard and its champion."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np

from lungops.modeling.heads import HEADS
from lungops.modeling.metrics import MAIN_METRICS, METRICS, Bootstrap, Outcomes
from lungops.modeling.selection import Entrant, on_same_lesions, simplest_of_the_best
from lungops.stages.night import Night
from lungops.stages.training.cases import Case
from lungops.stages.training.inputs import FACTORS
from lungops.stages.training.plan import Configuration, Fit, TaskPlan, subsets_of, why_unusable
from lungops.stages.training.scores import load_outcomes, score_rows

ROUNDING = 1e-9


def publish(night: Night, plan: TaskPlan, configurations: list[Configuration], digest: str) -> None:
    """Make these the task's candidates. Readers see the old leaderboard and champion, or the new ones."""
    task = plan.task.name
    _add_versions(night, plan, configurations)
    bootstrap = Bootstrap(night.settings.training.seed)
    outcomes = {one.model_id: load_outcomes(night, one.model_id, plan.cases) for one in configurations}
    scores = _scores(night, plan, configurations, outcomes, bootstrap)
    decision = _decide(night, plan, configurations, outcomes, bootstrap)
    labelled = [case for case in plan.cases if case.label is not None]
    with night.db.transaction() as db:
        db.execute("DELETE FROM trained_task WHERE task = :task", task=task)
        db.execute("DELETE FROM model_score WHERE model_id = ANY(:ids)", ids=list(outcomes))
        db.insert("trained_task", [{"task": task, "digest": digest}])
        db.insert("scored_label", ({"task": task, "lesion_id": c.lesion_id, "label": c.label} for c in labelled))
        db.insert("lesion_subset", _subsets(night, task, [c for c in labelled if c.cohort == plan.task.train]))
        db.insert("candidate", (_candidate(task, one) for one in configurations))
        db.insert("model_score", scores)
        if decision:
            _record(replace(night, db=db), task, *decision)


def _subsets(night: Night, task: str, training: list[Case]) -> list[dict[str, str]]:
    subsets = subsets_of(night, training) if night.settings.training.fixed_split else {}
    return [{"task": task, "lesion_id": lesion, "subset": subset} for lesion, subset in subsets.items()]


def _add_versions(night: Night, plan: TaskPlan, configurations: list[Configuration]) -> None:
    known = set(night.db.column("SELECT model_id FROM model WHERE task = :task", task=plan.task.name))
    night.db.insert("model", (_version(night, plan, one) for one in configurations if one.model_id not in known))


def _version(night: Night, plan: TaskPlan, configuration: Configuration) -> dict[str, Any]:
    part = configuration.final.part
    return {
        "model_id": configuration.model_id,
        "task": plan.task.name,
        "feature_set": part.inputs.name,
        "head": configuration.final.head,
        "cohort": plan.task.train,
        "is_baseline": part.inputs.is_baseline,
        "recipe": json.dumps(configuration.recipe),
        "patient_ids": sorted({case.patient_id for case in part.training}),
        "n_lesions": len(part.training),
        "n_features": part.inputs.n_features,
        "fit_key": configuration.final.key,
        "fold_fit_keys": _keys(configuration.folds),
        "run_id": night.run_id,
    }


def _candidate(task: str, configuration: Configuration) -> dict[str, Any]:
    row = {"model_id": configuration.model_id, "task": task, "assessment_fit_keys": _keys(configuration.assessment)}
    return row | {factor: configuration.final.part.inputs.levels.get(factor) for factor in FACTORS}


def _keys(fits: list[Fit | None]) -> list[str | None]:
    return [fit.key if fit else None for fit in fits]


def _scores(
    night: Night,
    plan: TaskPlan,
    configurations: list[Configuration],
    outcomes: dict[str, Outcomes],
    bootstrap: Bootstrap,
) -> list[dict[str, Any]]:
    volume_id = next((one.model_id for one in configurations if one.final.part.inputs.name == "volume"), "")
    return [
        {"model_id": model_id} | row
        for model_id in night.track(outcomes, len(outcomes), f"Scoring {plan.task.name}")
        for volume in [None if model_id == volume_id else outcomes.get(volume_id)]
        for row in score_rows(outcomes[model_id], volume, plan.cases, plan.task.kind, bootstrap)
    ]


def _decide(
    night: Night,
    plan: TaskPlan,
    configurations: list[Configuration],
    outcomes: dict[str, Outcomes],
    bootstrap: Bootstrap,
) -> tuple[str, str, str] | None:
    """Return the challenger's id, the action and the reason. Only the training cohort has a say."""
    internal = np.array([case.cohort == plan.task.train for case in plan.cases], bool)
    entrants = [
        Entrant(one.model_id, inputs.n_features, HEADS[one.final.head].family, outcomes[one.model_id].take(internal))
        for one in configurations
        for inputs in [one.final.part.inputs]
        if not (inputs.name == "volume" and plan.task.name == "volume" and plan.task.column is None)
    ]
    challenger = simplest_of_the_best(entrants, METRICS[MAIN_METRICS[plan.task.kind]], bootstrap)
    champion = next(iter(night.db.rows("SELECT * FROM champion WHERE task = :task", task=plan.task.name)), None)
    if challenger is None or (champion and (champion.is_pinned or champion.model_id == challenger.model_id)):
        return None
    if champion is None:
        return challenger.model_id, "promoted", "It is the simplest candidate within one standard error of the best."
    if problem := why_unusable(night, plan.task, plan.inputs, champion) or _why_unwanted(night, champion):
        return challenger.model_id, "promoted", f"It replaces {champion.model_id}, because {problem}."
    defended = load_outcomes(night, champion.model_id, plan.cases).take(internal)
    # Without this second try, a simpler but weaker challenger would keep the champion from ever learning new data.
    retrained = {one.model_id for one in configurations if _is_successor(one, champion)}
    challengers = [challenger, *(entrant for entrant in entrants if entrant.model_id in retrained)]
    verdicts = [
        (one.model_id, *_compare(plan.task.kind, one.outcomes, champion.model_id, defended)) for one in challengers
    ]
    return next((verdict for verdict in verdicts if verdict[1] == "promoted"), verdicts[0])


def _is_successor(configuration: Configuration, champion: Any) -> bool:
    is_alike = (configuration.final.part.inputs.name, configuration.final.head) == (champion.feature_set, champion.head)
    return is_alike and configuration.model_id != champion.model_id


def _why_unwanted(night: Night, champion: Any) -> str | None:
    is_wanted = champion.is_baseline or champion.head in night.settings.heads.use
    return None if is_wanted else f"its head {champion.head} is no longer in use"


def _compare(kind: str, challenger: Outcomes, champion_id: str, champion: Outcomes) -> tuple[str, str]:
    name = MAIN_METRICS[kind]
    metric = METRICS[name]
    pair = on_same_lesions(metric, challenger, champion)
    ours, theirs = map(metric.value, pair)
    if np.isnan(theirs):
        return "promoted", f"It replaces {champion_id}, which has no held-out {name} on today's lesions."
    action = "promoted" if metric.sign * (ours - theirs) >= -ROUNDING else "declined"
    n_patients = len(set(pair[0].patients))
    return (
        action,
        f"On the same {n_patients} patients its {name} is {ours:.4f}, against {theirs:.4f} for {champion_id}.",
    )


def _record(night: Night, task: str, model_id: str, action: str, reason: str) -> None:
    query = "SELECT model_id, action, reason FROM promotion WHERE task = :task ORDER BY promotion_id DESC LIMIT 1"
    if night.db.rows(query, task=task) != [(model_id, action, reason)]:
        night.db.insert("promotion", [{"task": task, "model_id": model_id, "action": action, "reason": reason}])
