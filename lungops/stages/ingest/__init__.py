"""The ingest stage: files to scans and lesions.

`prepare` compares each cohort's files with the catalogue and marks the units that they touch: a patient of a DICOM
folder, or an image of a manifest. `work` rebuilds each such unit from its files alone, so the outcome of any sequence
of edits is that of a fresh build. Code that reads images is imported only when there is something to read.
"""

from importlib import import_module

from lungops.errors import Rejection
from lungops.stages.ingest import catalog, folders, manifests
from lungops.stages.ingest.records import Job, Outcome
from lungops.stages.night import Batch, Night
from lungops.stages.parallel import map_parallel

BATCH_SIZE = 200
"""Also the number of units whose headers are held in memory at once."""


def prepare(night: Night) -> int:
    catalog.keep_cohorts(night)
    for name, cohort in night.settings.cohorts.items():
        (manifests if cohort.manifest else folders).survey(night, name)
    return len(catalog.pending_units(night))


def work(night: Night, batch: Batch) -> None:
    units = [unit for unit in catalog.pending_units(night) if batch.holds(f"{unit.cohort}/{unit.unit}")]
    results = (
        result
        for start in range(0, len(units), BATCH_SIZE)
        for result in map_parallel(_build, catalog.load_jobs(night, units[start : start + BATCH_SIZE]), night.workers)
    )
    for job, outcome in night.track(results, len(units), "Reading scans"):
        catalog.commit(night, job, Outcome.of_crash(job, outcome) if isinstance(outcome, Rejection) else outcome)


def finish(night: Night) -> None:
    from lungops.stages import labels

    for name, cohort in night.settings.cohorts.items():
        if cohort.manifest:
            manifests.number_rows(night, name)
    labels.refresh(night)
    catalog.prune_store(night)
    catalog.count_reused(night)


def _build(job: Job) -> Outcome:
    return import_module(f"{__name__}.{'manifest_unit' if job.entries else 'dicom_unit'}").build(job)
