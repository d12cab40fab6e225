"""RT structure sets."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from lungops.errors import Rejection
from lungops.imaging.dicom.tags import Tags, parsing, read_whole
from lungops.imaging.dicom.volumes import Layout
from lungops.imaging.grid import Clipped
from lungops.imaging.limits import CONTOUR_POINTS
from lungops.imaging.outlines.documents import Document, Region
from lungops.imaging.outlines.sheets import fill_polygons, number_planes, stack_sheets

FLATNESS_STEPS = 0.5
REFERENCED_SERIES = ("ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence")


def read_rtstruct(path: Path) -> Document:
    with parsing():
        tags = Tags(read_whole(path))
        if "ROIContourSequence" not in tags:
            raise Rejection("The structure set has no ROIContourSequence; it may be truncated. Export it again.")
        contours = defaultdict(list)
        for item in tags.items("ROIContourSequence"):
            contours[item.integer("ReferencedROINumber", -1)].append(item)
        regions = [
            Region(
                roi.text("ROIName") or f"ROI {roi.integer('ROINumber')}",
                partial(_draw, contours[roi.integer("ROINumber", -2)]),
                frame_uid=roi.text("ReferencedFrameOfReferenceUID") or tags.text("FrameOfReferenceUID"),
            )
            for roi in tags.items("StructureSetROISequence")
        ]
        series_uids = {item.text("SeriesInstanceUID") for item in tags.items(*REFERENCED_SERIES)}
        return Document(tags.text("SOPInstanceUID"), regions, series_uids - {""}, partial(_referenced_images, tags))


def _referenced_images(tags: Tags) -> set[str]:
    """The contours' own references come first: the list for the series often names every pass."""
    with parsing():
        images = tags.items("ROIContourSequence", "ContourSequence", "ContourImageSequence")
        images = images or tags.items(*REFERENCED_SERIES, "ContourImageSequence")
        return {image.text("ReferencedSOPInstanceUID") for image in images} - {""}


def _draw(items: list[Tags], layout: Layout) -> Clipped:
    with parsing("The ROI"):
        contours = [contour for item in items for contour in item.items("ContourSequence")]
        texts = [
            contour.text("ContourData")
            for contour in contours
            if contour.text("ContourGeometricType") in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR", "")
        ]
        CONTOUR_POINTS.check(sum(text.count("\\") + 1 for text in texts) / 3, "The ROI")
        points = [np.array(text.split("\\"), float).reshape(-1, 3) for text in texts if text.count("\\") >= 8]
    if not points:
        raise Rejection("The ROI is empty: it has no closed contour, only points, lines or nothing. Draw or remove it.")
    indices = np.concatenate(points)
    if not np.isfinite(indices).all():
        raise Rejection("The ROI has coordinates that are not numbers. Export it again.")
    polygons = np.split(layout.grid.index(indices), np.cumsum([len(polygon) for polygon in points[:-1]], dtype=int))
    if max(np.ptp(polygon[:, 0]) for polygon in polygons) > FLATNESS_STEPS:
        raise Rejection(
            "The ROI's contours are not parallel to the CT's slices. Export it on this series, or as a SEG."
        )
    heights = [float(polygon[:, 0].mean()) for polygon in polygons]
    sheets = [fill_polygons([polygons[i][:, 1:] for i in plane], heights[plane[0]]) for plane in number_planes(heights)]
    return stack_sheets(sheets, layout)
