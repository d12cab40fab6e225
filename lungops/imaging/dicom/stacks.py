"""Dividing a series into stacks: sets of parallel slices that can each be one volume."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from lungops.imaging.dicom.pixels import read_slices
from lungops.imaging.dicom.slices import Slice

SAME_PLACE_MM = 0.02
SAME_AXES = 0.002
"""Direction cosines, and spacings in mm, that differ by less are equal."""
SHORTEST_PASS = 3


@dataclass
class Stack:
    """Slices in order along their normal, and the repeats of them that were left out."""

    slices: list[Slice]
    repeats: list[Slice] = field(default_factory=list)


def split_series(slices: list[Slice]) -> list[Stack]:
    """Return the stacks in the order of their acquisition. A scout or another lone image is a stack of one slice.

    Pixels are read only to compare slices that lie in the same place.
    """
    ordered = sorted(slices, key=lambda one: (one.acquisition, one.instance, one.frame, one.position, one.sop_uid))
    return [stack for family in _families(ordered) for stack in _Family(family).stacks()]


def slice_axes(one: Slice) -> np.ndarray:
    """Return unit vectors in LPS, as rows: the normal, the way down a column, the way along a row."""
    along, down = np.reshape(one.orientation, (2, 3))
    along = along / np.linalg.norm(along)
    down = down - (down @ along) * along
    down /= np.linalg.norm(down)
    return np.array([np.cross(along, down), down, along])


def is_even(heights: np.ndarray) -> bool:
    """Whether sorted positions are equally spaced, allowing for scanners that round them to 0.1 mm."""
    even, step = np.linspace(heights[0], heights[-1], len(heights), retstep=True)
    return bool(np.abs(heights - even).max() <= max(0.02 * step, min(0.11, 0.2 * step)))


def _families(slices: list[Slice]) -> list[list[Slice]]:
    """Group the slices that have the same size, spacing, orientation and frame of reference."""
    exact = defaultdict(list)
    for one in slices:
        exact[(one.frame_uid, *one.shape), (*one.orientation, *one.spacing)].append(one)
    families: dict[tuple, list[Slice]] = {}
    for key, members in exact.items():
        alike = (
            other
            for other in families
            if other[0] == key[0] and all(abs(a - b) < SAME_AXES for a, b in zip(other[1], key[1], strict=True))
        )
        families.setdefault(next(alike, key), []).extend(members)
    return list(families.values())


class _Family:
    """Parallel slices, which may come from several passes over the same anatomy."""

    def __init__(self, slices: list[Slice]) -> None:
        self.slices = slices
        heights = np.array([one.position for one in slices]) @ slice_axes(slices[0])[0]
        self.height = dict(zip(slices, heights.tolist(), strict=True))

    def stacks(self) -> list[Stack]:
        acquisitions = defaultdict(list)
        for one in self.slices:
            acquisitions[tuple(one.acquisition)].append(one)
        stacks: list[Stack] = []
        for acquired in acquisitions.values():
            for part in self._passes(acquired):
                self._join(part, stacks)
        return stacks

    def _passes(self, slices: list[Slice]) -> list[Stack]:
        """Split one acquisition where, in the order of instance numbers, the table goes back over the same ground."""
        whole = self._without_repeats(slices)
        if len(whole.slices) < 2 * SHORTEST_PASS - 2 or self._is_regular(whole.slices):
            return [whole]
        runs = [slices[:1]]
        for before, one in pairwise(slices):
            heading = self.height[before] - self.height[runs[-1][0]]
            move = self.height[one] - self.height[before]
            if len(runs[-1]) > 1 and heading * move <= 0:
                runs.append([])
            runs[-1].append(one)
        if all(len(run) >= SHORTEST_PASS and self._is_regular(self._sorted(run)) for run in runs):
            return [Stack(self._sorted(run)) for run in runs]
        return [whole]

    def _join(self, part: Stack, stacks: list[Stack]) -> None:
        """Continue the latest stack that the part does not overlap, or start a new one."""
        low, high = self.height[part.slices[0]], self.height[part.slices[-1]]
        for stack in reversed(stacks):
            start, end = self.height[stack.slices[0]], self.height[stack.slices[-1]]
            shared = min(high, end) - max(low, start)
            if shared > SAME_PLACE_MM:
                continue
            if shared < -SAME_PLACE_MM:
                merged = Stack(self._sorted(stack.slices + part.slices))
            else:
                merged = self._without_repeats(stack.slices + part.slices)
                longer = max(stack.slices, part.slices, key=len)
                spoils = (
                    len(longer) >= SHORTEST_PASS and self._is_regular(longer) and not self._is_regular(merged.slices)
                )
                if spoils or self._has_collision(merged.slices):
                    continue
            stack.slices = merged.slices
            stack.repeats += merged.repeats + part.repeats
            return
        stacks.append(part)

    def _without_repeats(self, slices: list[Slice]) -> Stack:
        stack = Stack([])
        for one in self._sorted(slices):
            last = stack.slices[-1] if stack.slices else None
            is_repeat = (
                last is not None
                and max(abs(a - b) for a, b in zip(last.position, one.position, strict=True)) <= SAME_PLACE_MM
                and np.array_equal(*read_slices([last, one]))
            )
            (stack.repeats if is_repeat else stack.slices).append(one)
        return stack

    def _has_collision(self, slices: list[Slice]) -> bool:
        return any(self.height[b] - self.height[a] <= SAME_PLACE_MM for a, b in pairwise(slices))

    def _is_regular(self, slices: list[Slice]) -> bool:
        return not self._has_collision(slices) and is_even(np.array([self.height[one] for one in slices]))

    def _sorted(self, slices: list[Slice]) -> list[Slice]:
        return sorted(slices, key=self.height.__getitem__)
