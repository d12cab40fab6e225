"""`[cohorts.NAME]`: where a cohort's images and tables are."""

from lungops.settings.imaging import ImagingRules
from lungops.settings.section import HomePath
from lungops.settings.tables import TableLayout


class CohortSettings(ImagingRules, TableLayout):
    """One cohort, with its preset's defaults filled in."""

    name: str = ""
    preset: str | None = None
    dicom: HomePath | None = None
    manifest: HomePath | None = None
    clinical: HomePath | None = None
