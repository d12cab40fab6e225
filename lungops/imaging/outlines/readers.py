"""Grouping the outlines of one scan into lesions, and each lesion's consensus."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lungops.imaging.grid import Clipped, count_shared, count_votes

FORMATS = ("rtstruct", "seg", "lidc", "boxes")
"""In order of preference, where as many readers outlined a lesion in each."""
SAME_LESION_OVERLAP = 0.25
"""Of the smaller outline."""


@dataclass(frozen=True)
class Reading:
    """One reader's outline of one lesion."""

    name: str
    format: str
    paths: tuple[str, ...]
    reader: tuple[str, int]
    outline: Clipped
    rating: float | None = None


@dataclass(frozen=True)
class Consensus:
    """A lesion. `readings` are those that voted, which are all in one format."""

    readings: list[Reading]
    outline: Clipped
    ratings: list[float]


def find_lesions(readings: list[Reading], share: float) -> list[Consensus]:
    """Join outlines that overlap, the best matches first, and keep the voxels that `share` of the readers include."""
    sizes = [np.count_nonzero(reading.outline.mask.voxels) for reading in readings]
    matches = []
    for i, j in combinations(range(len(readings)), 2):
        if readings[i].reader != readings[j].reader:
            shared = count_shared(readings[i].outline.mask, readings[j].outline.mask)
            if shared and shared >= SAME_LESION_OVERLAP * min(sizes[i], sizes[j]):
                matches.append((-shared / (sizes[i] + sizes[j]), i, j))
    group_of = [{index} for index in range(len(readings))]
    for _, i, j in sorted(matches):
        merged = group_of[i] | group_of[j]
        if len({readings[index].reader for index in merged}) == len(merged):
            for index in merged:
                group_of[index] = merged
    groups = [[readings[i] for i in sorted(group)] for index, group in enumerate(group_of) if index == min(group)]
    return [_agree(group, share) for group in groups]


def _agree(group: list[Reading], share: float) -> Consensus:
    """A reading that was exported in two formats must not vote twice, so one format is used."""
    by_format = [[reading for reading in group if reading.format == name] for name in FORMATS]
    voters = max(by_format, key=len)
    ratings = max(([r.rating for r in readings if r.rating is not None] for readings in (voters, *by_format)), key=len)
    mask = count_votes([reading.outline.mask for reading in voters], share * len(voters) - 1e-9)
    clipped = float(np.mean([reading.outline.share for reading in voters]))
    return Consensus(voters, Clipped(mask, clipped), sorted(ratings))
