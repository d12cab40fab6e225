"""The radiomics half of the extract stage."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from lungops.errors import Rejection
from lungops.radiomics.sets import find_set
from lungops.stages.features import FeatureSet, pending_features
from lungops.stages.night import Batch, Night
from lungops.stages.parallel import map_parallel
from lungops.stages.results import ResultWriter
from lungops.volume import Mask, Volume


class Job(NamedTuple):
    volume: Path
    mask: Path
    radiomics_set: Any
    engine: str
    recipe: str
    input_digest: str


class Measured(NamedTuple):
    names: list[str]
    vector: str
    """A Postgres array literal. Writing the numbers out is slow enough to belong in the workers."""


def describe(night: Night, names: list[str]) -> list[FeatureSet]:
    """Return the radiomics sets among `names`."""
    features = night.settings.features
    sets = {name: find_set(name, features.parameter_files) for name in names}
    return [
        FeatureSet(name, "radiomics", one.recipe(features.radiomics_engine), name, slice_pooling=one.slice_pooling)
        for name, one in sets.items()
        if one
    ]


def work(night: Night, batch: Batch) -> None:
    jobs = _jobs(night, batch)
    outcomes = night.track(map_parallel(_measure, jobs, night.workers), len(jobs), "Radiomics")
    names: dict[str, list[str]] = {}
    with ResultWriter(night, "feature_result", ("recipe", "input_digest")) as results:
        for job, outcome in outcomes:
            key = {"recipe": job.recipe, "input_digest": job.input_digest}
            if isinstance(outcome, Rejection):
                results.add(key | {"vector": None, "reason": str(outcome)}, failed=True)
                continue
            if job.recipe not in names:
                names[job.recipe] = _settle_names(night, job.recipe, outcome.names)
            if outcome.names == names[job.recipe]:
                results.add(key | {"vector": outcome.vector, "reason": None})
            else:
                results.add(key | {"vector": None, "reason": _differing(outcome.names, names[job.recipe])}, failed=True)


def _jobs(night: Night, batch: Batch) -> list[Job]:
    features, store = night.settings.features, night.store
    pending = pending_features(night, "radiomics", batch)
    sets = {name: find_set(name, features.parameter_files) for name in {row.feature_set for row in pending}}
    # The settings may have been edited since the stage began; such a set waits for the next night.
    recipes = {one.name: one.recipe for one in describe(night, list(sets))}
    return [
        Job(
            store.path("volumes", row.scan_digest),
            store.path("masks", row.mask_digest),
            sets[row.feature_set],
            features.radiomics_engine,
            row.recipe,
            row.input_digest,
        )
        for row in pending
        if recipes.get(row.feature_set) == row.recipe
    ]


def _measure(job: Job) -> Measured:
    from lungops.radiomics.lesions import measure

    values = measure(Volume.read(job.volume), Mask.read(job.mask), job.radiomics_set, job.engine)
    return Measured(list(values), "{" + ",".join(map(repr, map(float, values.values()))) + "}")


def _settle_names(night: Night, recipe: str, names: list[str]) -> list[str]:
    """Return the recipe's feature names, which its first result fixes."""
    query = """UPDATE feature_recipe SET feature_names = coalesce(feature_names, :names) WHERE recipe = :recipe
        RETURNING feature_names"""
    return night.db.scalar(query, names=names, recipe=recipe)


def _differing(names: list[str], expected: list[str]) -> str:
    examples = ", ".join(sorted(set(names) ^ set(expected))[:3])
    return f"It gave {len(names)} features where other lesions give {len(expected)}; they differ in {examples}."
