"""What all sections of lungops.toml have in common."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the sentence that follows "unknown X": the nearest known name, else all of them."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Known: {', '.join(names) or 'none'}."


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


HomePath = Annotated[Path, AfterValidator(_beside_settings)]
"""A path that is relative to lungops.toml."""


class Section(BaseModel):
    """An immutable table of lungops.toml that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(key, cls.model_fields)}")
        return values
