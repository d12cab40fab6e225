"""Acquisition parameters: which tags give them, and their summary over a scan's slices."""

import re
from collections import Counter
from statistics import fmean, median
from typing import Any

from lungops.imaging.dicom.tags import Tags

GE_CREATOR = "GEMS_PARM_01"
GE_BLOCKS = range(0x10, 0x14)
CURRENT_KEYWORDS = ("XRayTubeCurrent", "XRayTubeCurrentInmA")
"""Exposure over exposure time is no substitute: for LUNG1-001's 80 mA it gives 1,108."""


def read_parameters(tags: Tags) -> dict[str, Any]:
    """Return one slice's known values under the names of the view `scans`. Zero is missing."""
    current_source = next((keyword for keyword in CURRENT_KEYWORDS if _positive(tags, keyword)), None)
    pitch, pitch_source = _pitch(tags)
    values = {
        "tube_current_ma": current_source and _positive(tags, current_source),
        "tube_current_source": current_source,
        "pitch": pitch,
        "pitch_source": pitch_source,
        "slice_thickness_mm": _positive(tags, "SliceThickness"),
        "kvp": _positive(tags, "KVP"),
        "ctdi_vol_mgy": _positive(tags, "CTDIvol"),
        "has_contrast": _has_contrast(tags),
        "kernel": tags.text("ConvolutionKernel") or None,
        "manufacturer": tags.text("Manufacturer") or None,
        "scanner_model": tags.text("ManufacturerModelName") or None,
    }
    return {name: value for name, value in values.items() if value is not None}


def _positive(tags: Tags, keyword: str) -> float | None:
    value = tags.number(keyword)
    return float(value) if value and value > 0 else None


def _pitch(tags: Tags) -> tuple[float | None, str | None]:
    if pitch := _positive(tags, "SpiralPitchFactor"):
        return pitch, "SpiralPitchFactor"
    feed, collimation = _positive(tags, "TableFeedPerRotation"), _positive(tags, "TotalCollimationWidth")
    if feed and collimation:
        return feed / collimation, "TableFeedPerRotation / TotalCollimationWidth"
    if block := next((block for block in GE_BLOCKS if tags.text_at(0x00430000 + block) == GE_CREATOR), None):
        ratio = re.fullmatch(r"/?(\d*\.?\d+):1", tags.text_at(0x00430027 + (block << 8)))
        if ratio and float(ratio[1]):
            return float(ratio[1]), "GE (0043,xx27)"
    return None, None


def _has_contrast(tags: Tags) -> bool | None:
    if stated := tags.text("ContrastBolusAgentAdministered"):
        return stated == "YES"
    if agent := tags.text("ContrastBolusAgent"):
        return agent.casefold() not in ("no", "none", "n/a", "na", "0", "no contrast", "without")
    return True if _positive(tags, "ContrastBolusVolume") else None


def summarise(slices: list[dict[str, Any]], slice_spacing_mm: float) -> dict[str, Any]:
    """Return the scan's columns from its slices' parameters."""
    known = {name: [one[name] for one in slices if name in one] for name in set().union(*slices)}
    summary = {
        name: median(values) if isinstance(values[0], float) else Counter(values).most_common(1)[0][0]
        for name, values in known.items()
    }
    if currents := known.get("tube_current_ma"):
        summary |= {"tube_current_min_ma": min(currents), "tube_current_max_ma": max(currents)}
    if doses := known.get("ctdi_vol_mgy"):
        summary["ctdi_vol_mgy"] = fmean(doses)
    summary["slice_thickness_source"] = "SliceThickness" if "slice_thickness_mm" in known else "slice spacing"
    return {"slice_thickness_mm": slice_spacing_mm} | summary
