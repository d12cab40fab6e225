"""`[download]`, and the keys of a cohort that say what is downloaded."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from lungops.settings.section import HomePath, Section
from lungops.settings.tables import Texts


def _as_base(url: str) -> str:
    if not url.startswith(("https://", "http://")):
        raise ValueError(f"'{url}' does not start with https://")
    return url.rstrip("/") + "/"


BaseUrl = Annotated[str, AfterValidator(_as_base)]


class DownloadSettings(Section):
    service: Literal["auto", "idc", "nbia"] = "auto"
    """Where images come from. `auto` is the Imaging Data Commons, then NBIA for what that lacks or fails to deliver."""
    connections: int = Field(16, ge=1, le=64)
    """Files fetched at once."""
    timeout_s: float = Field(60, gt=0)
    """How long a server may stay silent."""
    retries: int = Field(4, ge=0, le=10)
    """Further tries of a failed request."""
    backoff_s: float = Field(1, ge=0)
    """The wait before the first retry. It doubles each time."""
    idc_url: BaseUrl = "https://s3.amazonaws.com/"
    """The S3 endpoint that has IDC's buckets."""
    idc_listing: HomePath | None = None
    """IDC's series listing as CSV or Parquet, in place of the one in the package idc-index-data."""
    nbia_url: BaseUrl = "https://nbia.cancerimagingarchive.net/nbia-api/services/v4/"
    """NBIA's REST API, version 4."""
    tcia_url: BaseUrl = "https://www.cancerimagingarchive.net/wp-content/uploads/"
    """What a cohort's `clinical_url` and `annotations_url` are relative to."""


class CollectionRules(Section):
    """The keys of `[cohorts.NAME]` that apply when it has neither `dicom` nor `manifest`, and is downloaded."""

    collection: str | None = None
    """The TCIA collection, spelled as TCIA does."""
    series: HomePath | None = None
    """A `.tcia` or CSV manifest of the series to download, in place of the whole collection."""
    patients: Texts = ()
    """Download only these patients."""
    limit: int | None = Field(None, ge=1)
    """Download only this many patients, the first by id."""
    modalities: Texts = ("CT", "RTSTRUCT", "SEG")
    """The kinds of series to download."""
    prefer_outline: Literal["RTSTRUCT", "SEG"] | None = None
    """Of a study with both kinds of outline, download only this one."""
    clinical_url: str | None = None
    """The clinical table to download, unless `clinical` names one on disk."""
    annotations_url: str | None = None
    """A ZIP archive of PASCAL VOC boxes (in a folder for each patient) or of LIDC XML readings. It is not
    downloaded if `boxes` names a folder on disk."""
    licence: str | None = None
    """The terms of use, which `lungops download --dry-run` prints."""
    citation: str | None = None
    """Whom to credit."""
