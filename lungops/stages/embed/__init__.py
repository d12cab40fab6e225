"""The embeddings' half of the extract stage."""

from lungops.stages.embed.lesions import work
from lungops.stages.embed.sets import describe

__all__ = ["describe", "work"]
