"""`[cohorts.NAME]`: where a cohort's images and tables are."""

from lungops.settings.imaging import ImagingRules
from lungops.settings.section import HomePath


class CohortSettings(ImagingRules):
    """One cohort, with its preset's defaults filled in."""

    preset: str | None = None
    dicom: HomePath | None = None
    manifest: HomePath | None = None
    clinical: HomePath | None = None
