"""The stages, in the order of a night."""

from enum import StrEnum


class Stage(StrEnum):
    download = "download"
    ingest = "ingest"
    validate = "validate"
    extract = "extract"
    train = "train"
    flag = "flag"
