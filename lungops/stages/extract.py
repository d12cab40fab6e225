"""The extract stage: each feature set in use, on each ready lesion that lacks it."""

from lungops.stages import embed, measure, shifts
from lungops.stages.features import pending_features, register_sets
from lungops.stages.night import Batch, Night

BATCH_SIZE = 1000


def prepare(night: Night) -> dict[str, int]:
    names = list(dict.fromkeys(night.settings.features.use))
    radiomics = measure.describe(night, names)
    others = [name for name in names if name not in {one.name for one in radiomics}]
    register_sets(night, [*radiomics, *embed.describe(night, others)])
    night.count(reused=night.db.scalar("SELECT count(*) FROM current_feature"))
    return {"cpu": len(pending_features(night, "radiomics")), "gpu": len(pending_features(night, "embedding"))}


def work(night: Night, batch: Batch) -> None:
    if batch.runs_on("cpu"):
        measure.work(night, batch)
    if batch.runs_on("gpu"):
        embed.work(night, batch)


def finish(night: Night) -> None:
    shifts.refresh_features(night)
