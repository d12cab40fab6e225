"""Flat pieces of an outline, and stacking them into a mask on a scan's grid."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from lungops.imaging.dicom.volumes import Layout
from lungops.imaging.grid import SAME_VOXEL, Clipped, count_votes, sample_nearest
from lungops.imaging.limits import CONTOUR_CROSSINGS, SLICE_PIXELS
from lungops.volume import Mask

SAME_PLANE_STEPS = 0.05


@dataclass(frozen=True)
class Sheet:
    """Booleans [row, column] in line with a grid's pixels, from index (y, x) on, at the fractional slice index z.

    It may reach beyond the grid.
    """

    pixels: np.ndarray
    z: float
    y: int
    x: int


def fill_polygons(polygons: list[np.ndarray], z: float) -> Sheet:
    """Fill closed polygons of [y, x] points even-odd at pixel centres, so nested and keyhole contours leave holes."""
    start = np.concatenate(polygons).round(6)
    end = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons]).round(6)
    low = np.ceil(start.min(0))
    size = np.ceil(start.max(0)) - low
    SLICE_PIXELS.check(np.prod(size + 1), "A contour's box")
    # Each edge is taken from its upper end, so that the two sides of a keyhole's channel cancel exactly.
    is_rising = end[:, :1] < start[:, :1]
    top, bottom = np.where(is_rising, end, start), np.where(is_rising, start, end)
    first = np.ceil(top[:, 0])
    counts = (np.ceil(bottom[:, 0]) - first).astype(int)
    CONTOUR_CROSSINGS.check(counts.sum(), "A contour")
    edge = np.repeat(np.arange(len(top)), counts)
    rows = np.arange(len(edge)) - (counts.cumsum() - counts - first)[edge]
    top, run = top[edge], (bottom - top)[edge]
    columns = np.ceil((top[:, 1] + (rows - top[:, 0]) * run[:, 1] / run[:, 0]).round(6))
    height, width = size.astype(int)
    toggles = np.zeros((height, width + 1), np.uint8)
    np.bitwise_xor.at(toggles, ((rows - low[0]).astype(int), (columns - low[1]).astype(int)), np.uint8(1))
    return Sheet(np.bitwise_xor.accumulate(toggles, axis=1).view(bool), z, int(low[0]), int(low[1]))


def align(pixels: np.ndarray, start: np.ndarray, steps: np.ndarray) -> Sheet:
    """Resample a bitmap whose pixel (r, c) lies at the grid index `start + (r, c) @ steps`, with `steps` in [y, x]."""
    corner = start[1:].round()
    if (pixels.shape @ np.abs(steps - np.eye(2)) + np.abs(start[1:] - corner)).max() > SAME_VOXEL:
        corners = start[1:] + (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * pixels.shape - 0.5) @ steps
        corner = np.floor(corners.min(0))
        shape = np.ceil(corners.max(0)) - corner + 1
        SLICE_PIXELS.check(np.prod(shape), "An outline's box")
        inverse = np.linalg.inv(steps)
        pixels = sample_nearest(pixels, inverse, (corner - start[1:]) @ inverse, tuple(shape.astype(int)))
    return Sheet(pixels, float(start[0]), int(corner[0]), int(corner[1]))


def image_starts(layout: Layout) -> dict[str, np.ndarray]:
    """Return, by SOP instance UID, the grid index of each single-frame image's first pixel."""
    return {one.sop_uid: start for one, start in zip(layout.slices, layout.starts, strict=True) if not one.frame}


def number_planes(heights: list[float]) -> list[list[int]]:
    """Group the indices of those fractional slice indices that mean the same plane, from the lowest up."""
    planes: list[list[int]] = []
    for index in np.argsort(heights, kind="stable").tolist():
        if not planes or heights[index] - heights[planes[-1][0]] > SAME_PLANE_STEPS:
            planes.append([])
        planes[-1].append(index)
    return planes


def stack_sheets(sheets: list[Sheet], layout: Layout, thickness: float = 1.0) -> Clipped:
    """Give each slice of the grid the sheets of the nearest plane within half of `thickness`, which is in slices.

    An interpolated slice reaches as far as the nearest real one, so a missing slice leaves no hole in the mask.
    """
    planes = [[sheets[index] for index in plane] for plane in number_planes([sheet.z for sheet in sheets])]
    if not planes:
        return Clipped(count_votes([], 1))
    depth, height, width = layout.grid.shape
    heights = np.array([plane[0].z for plane in planes])
    slices = np.arange(depth)
    distances = np.abs(slices[:, None] + 1e-3 - heights)
    to_real = np.abs(slices[:, None] - layout.starts[:, 0]).min(axis=1)
    takers = defaultdict(list)
    for z in np.flatnonzero(distances.min(axis=1) < np.maximum(thickness / 2, to_real + SAME_PLANE_STEPS)):
        takers[int(distances[z].argmin())].append(int(z))
    parts, total, kept = [], 0, 0
    for number, plane in enumerate(planes):
        for sheet in plane:
            y, x = max(sheet.y, 0), max(sheet.x, 0)
            inside = sheet.pixels[y - sheet.y : max(height - sheet.y, 0), x - sheet.x : max(width - sheet.x, 0)]
            parts += [Mask(inside[None], (z, y, x)) for z in takers[number]]
            total += int(np.count_nonzero(sheet.pixels))
            kept += int(np.count_nonzero(inside)) if -thickness / 2 <= sheet.z <= depth - 1 + thickness / 2 else 0
    return Clipped(count_votes(parts, 1), 1 - kept / total if total else 0.0)
