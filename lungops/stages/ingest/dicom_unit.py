"""Rebuilding one patient of a DICOM folder. Only one scan's volume is in memory at a time."""

from collections import Counter
from statistics import mode

from lungops.imaging.dicom.stacks import slice_axes
from lungops.imaging.grid import count_votes
from lungops.imaging.outlines.readers import Consensus, find_lesions
from lungops.stages.ingest.dicom_outlines import Outlines
from lungops.stages.ingest.dicom_scans import Scan, find_scans
from lungops.stages.ingest.records import EXCLUDED, Job, Outcome, Row
from lungops.stages.ingest.storing import store_lesion, store_lungs

AXIAL_COSINE = 0.85


def build(job: Job) -> Outcome:
    outcome = Outcome()
    excluded = set(job.rules.exclude)
    for file in job.files:
        if excluded.intersection((job.unit, file.series_uid)):
            outcome.files[file.path] = EXCLUDED
    scans = find_scans(job, outcome)
    outlines = Outlines(job, outcome, scans)
    chosen = _choose(job, scans, outlines)
    for scan in scans:
        if scan in chosen:
            outcome.scans.append(scan.row)
            _add_lesions(job, outcome, scan.row, _build_scan(job, outcome, scan, outlines))
        else:
            reason = f'Its scan was not chosen by the rule scans = "{job.rules.scans}".'
            paths = [*(file.path for file in scan.files), *outlines.paths[scan]]
            outcome.files |= dict.fromkeys(paths, ("skipped", reason))
    _add_lesions(job, outcome, {"scan_id": None, "patient_id": job.unit or None}, outlines.orphans)
    return outcome


def _choose(job: Job, scans: list[Scan], outlines: Outlines) -> list[Scan]:
    if job.rules.scans == "all":
        return scans
    outlined = [scan for scan in scans if outlines.paths[scan]]
    if job.rules.scans == "outlined":
        return outlined
    sound = [scan for scan in outlined if scan.layout]
    axial = [scan for scan in sound if scan.layout and abs(slice_axes(scan.layout.slices[0])[0, 2]) > AXIAL_COSINE]
    axial.sort(key=lambda scan: (scan.row["slice_thickness_mm"], -outlines.count_outlined_slices(scan)))
    return axial[:1] or [scan for scan in outlined if scan not in sound]


def _build_scan(job: Job, outcome: Outcome, scan: Scan, outlines: Outlines) -> list[Row]:
    """Complete the scan's row, and return those of its lesions."""
    volume = scan.load(job, outcome)
    if volume is None:
        if not (paths := outlines.paths[scan]):
            return []
        reason = f"Its scan was rejected. {scan.row['reason']}"
        outcome.files |= dict.fromkeys(paths, ("rejected", reason))
        return [{"name": None, "reason": reason, "mask_paths": paths}]
    drawn = outlines.draw(scan, volume)
    scan.row |= store_lungs(job, scan.row, volume, count_votes(drawn.lungs, 1))
    lesions = sorted(
        find_lesions([*drawn.readings.values()], job.rules.consensus), key=lambda one: one.outline.mask.corner
    )
    return [_describe(one) | store_lesion(job, scan.row, volume, one.outline) for one in lesions] + drawn.failures


def _describe(lesion: Consensus) -> Row:
    return {
        "name": mode(sorted(reading.name for reading in lesion.readings)),
        "mask_format": lesion.readings[0].format,
        "mask_paths": sorted({path for reading in lesion.readings for path in reading.paths}),
        "n_readers": len(lesion.readings),
        "reader_ratings": lesion.ratings or None,
    }


def _add_lesions(job: Job, outcome: Outcome, scan: Row, lesions: list[Row]) -> None:
    """Lesions of the same name on one scan are numbered from the feet up."""
    seen: Counter[str | None] = Counter()
    for lesion in lesions:
        seen[lesion["name"]] += 1
        lesion_id = job.identify(scan["scan_id"] or job.unit, "lesion", lesion["name"], seen[lesion["name"]])
        outcome.lesions.append(
            lesion | {"lesion_id": lesion_id, "scan_id": scan["scan_id"], "patient_id": scan["patient_id"]}
        )
