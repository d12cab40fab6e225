"""The night's first stage: fetching the public collections that are not on disk yet."""

from lungops.errors import LungopsError
from lungops.stages.night import Night


def run(night: Night) -> None:
    for name, cohort in night.settings.cohorts.items():
        if cohort.dicom is None and cohort.manifest is None:
            raise LungopsError(f"cohorts.{name} needs `dicom` or `manifest`.")
