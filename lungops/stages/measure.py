"""The radiomics half of the extract stage."""

from pathlib import Path
from typing import NamedTuple

from lungops.radiomics.sets import RadiomicsSet, find_set
from lungops.stages.features import FeatureSet, pending_features
from lungops.stages.night import Batch, Night
from lungops.stages.results import store_vectors
from lungops.volume import Mask, Volume


class Job(NamedTuple):
    volume: Path
    mask: Path
    radiomics_set: RadiomicsSet
    engine: str
    recipe: str
    input_digest: str


def describe(night: Night, names: list[str]) -> list[FeatureSet]:
    """Return the radiomics sets among `names`."""
    engine = night.settings.features.radiomics_engine
    return [
        FeatureSet(
            name,
            "radiomics",
            one.recipe(engine),
            extractor=name.partition(":")[0],
            slice_pooling=one.slice_pooling,
            feature_names=list(one.feature_names),
        )
        for name, one in _sets(night, names).items()
    ]


def work(night: Night, batch: Batch) -> None:
    store_vectors(night, _measure, _jobs(night, batch), "Radiomics")


def _sets(night: Night, names: list[str]) -> dict[str, RadiomicsSet]:
    return {name: one for name in names if (one := find_set(name, night.settings.features.parameter_files))}


def _jobs(night: Night, batch: Batch) -> list[Job]:
    store, engine = night.store, night.settings.features.radiomics_engine
    pending = pending_features(night, "radiomics", batch)
    sets = _sets(night, list({row.feature_set for row in pending}))
    # The settings may have been edited since the stage began; such a set waits for the next night.
    recipes = {one.name: one.recipe for one in describe(night, list(sets))}
    return [
        Job(
            store.path("volumes", row.scan_digest),
            store.path("masks", row.mask_digest),
            sets[row.feature_set],
            engine,
            row.recipe,
            row.input_digest,
        )
        for row in pending
        if recipes.get(row.feature_set) == row.recipe
    ]


def _measure(job: Job) -> str:
    """Return a Postgres array literal. Writing the numbers out is slow enough to belong in the workers."""
    from lungops.radiomics.lesions import measure

    values = measure(Volume.read(job.volume), Mask.read(job.mask), job.radiomics_set, job.engine)
    return "{" + ",".join(map(repr, map(float, values.values()))) + "}"
