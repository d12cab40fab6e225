"""Which series and outlines of a cohort are used."""

from lungops.settings.section import HomePath, Section


class ImagingRules(Section):
    """The keys of `[cohorts.NAME]` that ingest applies to images. A preset gives defaults for them."""

    tumor: str | None = None
    """Regular expression for the whole name of a tumour's ROI or segment, ignoring case."""
    lungs: str | None = None
    """The same for the lungs."""
    boxes: HomePath | None = None
    """Folder of PASCAL VOC boxes, named by SOP instance UID."""
