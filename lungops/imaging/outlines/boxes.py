"""PASCAL VOC boxes, one XML file a slice, chained into lesions."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lungops.errors import Rejection
from lungops.imaging.dicom.slices import Slice
from lungops.imaging.dicom.volumes import Layout
from lungops.imaging.grid import Clipped
from lungops.imaging.limits import BOXES, SLICE_PIXELS
from lungops.imaging.outlines.documents import Region, read_coordinate, read_xml
from lungops.imaging.outlines.sheets import align, stack_sheets

WIDEST_GAP_MM = 10
"""Boxes that overlap in plane are one lesion if they are this close, or on neighbouring slices."""


class Box(NamedTuple):
    """Pixels [top:bottom, left:right] of the slice with this index in its layout."""

    slice_index: int
    top: int
    bottom: int
    left: int
    right: int
    source: str


def read_boxes(path: Path, source: str, image: Slice, layout: Layout) -> list[Box]:
    """VOC counts pixels from 1 and includes both ends."""
    root = read_xml(path)
    for size in root.iterfind("size"):
        stated = [read_coordinate(size, "height"), read_coordinate(size, "width")]
        if min(stated) and stated != image.shape:
            raise Rejection(f"The boxes were drawn on an image of {stated} pixels, but the slice has {image.shape}.")
    boxes = []
    for element in root.iterfind("object/bndbox"):
        top, bottom, left, right = (read_coordinate(element, name) for name in ("ymin", "ymax", "xmin", "xmax"))
        if bottom < top or right < left:
            raise Rejection("A box ends before it starts. Correct its corners.")
        SLICE_PIXELS.check((bottom - top + 1) * (right - left + 1), "A box")
        boxes.append(Box(layout.slices.index(image), top - 1, bottom, left - 1, right, source))
        BOXES.check(len(boxes))
    return boxes


def chain_boxes(boxes: list[Box], layout: Layout) -> Iterator[tuple[Region, list[str]]]:
    """Yield each lesion, the largest first, with the files that its boxes came from."""
    chains: list[list[Box]] = []
    for box in sorted(boxes):
        touching = [chain for chain in chains if any(_touch(box, other, layout) for other in reversed(chain))]
        chains = [chain for chain in chains if chain not in touching]
        chains.append([*(other for chain in touching for other in chain), box])
    chains.sort(key=lambda chain: -sum((box.bottom - box.top) * (box.right - box.left) for box in chain))
    for number, chain in enumerate(chains, 1):
        yield Region(f"box {number}", partial(_draw, chain)), sorted({box.source for box in chain})


def _touch(a: Box, b: Box, layout: Layout) -> bool:
    if min(a.bottom, b.bottom) <= max(a.top, b.top) or min(a.right, b.right) <= max(a.left, b.left):
        return False
    slices_apart = abs(a.slice_index - b.slice_index)
    return slices_apart <= 1 or slices_apart * layout.slice_spacing_mm <= WIDEST_GAP_MM


def _draw(chain: list[Box], layout: Layout) -> Clipped:
    sheets = [
        align(
            np.ones((box.bottom - box.top, box.right - box.left), bool),
            layout.starts[box.slice_index] + (0, box.top, box.left),
            np.eye(2),
        )
        for box in chain
    ]
    return stack_sheets(sheets, layout)
