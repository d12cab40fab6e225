"""`[features]`: what is measured on each lesion."""

from typing import Literal

from lungops.settings.section import HomePath, Section


class FeatureSettings(Section):
    use: tuple[str, ...] = ("radiomics-3d",)
    """Names of radiomics sets and embeddings."""
    radiomics_engine: Literal["lungops", "pyradiomics"] = "lungops"
    """What computes radiomics: the built-in engine, or PyRadiomics from the `pyradiomics` extra. Changing it computes
    all radiomics again."""
    parameter_files: dict[str, HomePath] = {}  # noqa: RUF012
    """A user's own radiomics sets: the name for `use`, and a PyRadiomics parameter file."""
