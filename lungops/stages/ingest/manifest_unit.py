"""Rebuilding one image of a manifest, with the lesions of all rows that name it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lungops.digests import digest
from lungops.errors import Rejection
from lungops.imaging.grid import Clipped, Grid, count_votes
from lungops.imaging.image_files import read_image, read_labels
from lungops.sources.manifests import SCAN_COLUMNS
from lungops.stages.ingest.records import EXCLUDED, Job, Outcome, Row
from lungops.stages.ingest.storing import reading_sources, store_lesion, store_lungs, store_volume
from lungops.volume import Volume

SOURCE_COLUMNS = {
    "slice_thickness_mm": "slice_thickness_source",
    "tube_current_ma": "tube_current_source",
    "pitch": "pitch_source",
}


def build(job: Job) -> Outcome:
    return _ImageUnit(job).build()


class _ImageUnit:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.entries = job.entries or []
        self.outcome = Outcome()
        self.image = self.entries[0]["image"]
        self.scan: Row = {"scan_id": job.identify(self.image) if self.image else None, "path": self.image}

    def build(self) -> Outcome:
        names = {name for e in self.entries for name in (e["patient_id"], e["scan_values"].get("series_uid"))}
        if names.intersection(self.job.rules.exclude):
            return Outcome(files={file.path: EXCLUDED for file in self.job.files})
        volume = self._build_scan() if self.image else None
        for entry in self.entries:
            for lesion in self._lesions(entry, volume):
                self._add(entry, lesion)
        return self.outcome

    def _build_scan(self) -> Volume | None:
        self.outcome.scans.append(self.scan)
        try:
            self.scan |= self._stated_values()
            source_key = digest(self.entries[0]["stamps"]["image"])
            volume, columns = store_volume(
                self.job, self.scan["scan_id"], source_key, lambda: read_image(self._locate(self.image))
            )
        except Rejection as rejection:
            self.scan["reason"] = self.outcome.explain(rejection)
            self.outcome.files = {file.path: ("skipped", "Its image was rejected.") for file in self.job.files}
            self.outcome.files[self.image] = ("rejected", str(rejection))
            return None
        self.scan = self.outcome.scans[0] = _geometry_columns(volume) | self.scan | columns
        lungs = []
        for path in sorted({entry["lung_mask"] for entry in self.entries} - {None}):
            with self._judging(path):
                lungs += [label.mask for label in self._read_mask(path, volume, None).values()]
                if not any(mask.voxels.size for mask in lungs):
                    raise Rejection("The lung mask lies outside the image. Check that the two belong together.")
        self.scan |= store_lungs(self.job, self.scan, volume, count_votes(lungs, 1))
        return volume

    def _stated_values(self) -> Row:
        """What the rows say about the scan. They must agree."""
        stated = [entry["scan_values"] | {"patient_id": entry["patient_id"]} for entry in self.entries]
        values = {}
        for column in ("patient_id", *SCAN_COLUMNS):
            found = {row.get(column) for row in stated} - {None}
            if len(found) > 1:
                listed = ", ".join(sorted(map(str, found)))
                raise Rejection(f"The manifest's rows for this image disagree on {column}: {listed}. Correct them.")
            if found:
                values[column] = found.pop()
        if "patient_id" not in values:
            raise Rejection("The manifest gives no patient_id for this image. Fill it in.")
        return values | {source: "manifest" for column, source in SOURCE_COLUMNS.items() if column in values}

    def _lesions(self, entry: Row, volume: Volume | None) -> list[Row]:
        """Return the row's lesions: one for each label of its mask, or one with a reason, or none without a mask."""
        path = entry["mask"]
        if entry["problem"]:
            if path and all(other["problem"] for other in self.entries if other["mask"] == path):
                self.outcome.files.setdefault(path, ("skipped", entry["problem"]))
            return [{"reason": entry["problem"]}]
        if not path:
            return []
        if volume is None:
            return [{"reason": f"Its image was rejected. {self.scan['reason']}"}]
        with self._judging(path):
            labels = self._read_mask(path, volume, self.job.rules.mask_label)
            lesions = [
                store_lesion(self.job, self.scan, volume, outline) | {"label": label if len(labels) > 1 else None}
                for label, outline in labels.items()
            ]
            if all("reason" in lesion for lesion in lesions):
                self.outcome.files[path] = ("rejected", str(lesions[0]["reason"]))
            return lesions
        return [{"reason": self.outcome.files[path][1]}]

    def _add(self, entry: Row, lesion: Row) -> None:
        label = lesion.pop("label", None)
        name = entry["lesion_name"] or Path((entry["mask"] or "").removesuffix(".gz")).stem or None
        lesion_id = self.job.identify(self.job.unit, entry["lesion_name"] or entry["mask"], label)
        if entry["problem"] or any(other["lesion_id"] == lesion_id for other in self.outcome.lesions):
            lesion_id = self.job.identify(lesion_id, entry["entry"])
            lesion = {"reason": entry["problem"] or "An earlier row has the same image and lesion_id. Change one."}
        self.outcome.lesions.append(
            lesion
            | {
                "lesion_id": lesion_id,
                "scan_id": self.scan["scan_id"],
                "patient_id": entry["patient_id"],
                "name": name if label is None else f"{name} label {label}",
                "mask_format": "image",
                "mask_paths": [entry["mask"]] if entry["mask"] else None,
                "n_readers": 1,
                "manifest_entry": entry["entry"],
            }
        )

    def _read_mask(self, path: str, volume: Volume, only: int | None) -> dict[int, Clipped]:
        with reading_sources():
            return read_labels(self._locate(path), Grid.of(volume), only)

    def _locate(self, path: str) -> Path:
        if any(
            entry[column] == path and not stamp for entry in self.entries for column, stamp in entry["stamps"].items()
        ):
            raise Rejection(f"The file {path} is missing or out of reach. Put it there or correct the manifest.")
        return self.job.locate(path)

    @contextmanager
    def _judging(self, path: str) -> Iterator[None]:
        try:
            yield
        except Rejection as rejection:
            self.outcome.files[path] = ("rejected", self.outcome.explain(rejection))


def _geometry_columns(volume: Volume) -> Row:
    # NIfTI keeps spacings in single precision, where 0.6 reads back as 0.60000002.
    x, y, z = (round(spacing, 6) for spacing in volume.spacing)
    return {
        "n_slices": len(volume.hu),
        "slice_spacing_mm": z,
        "slice_thickness_mm": z,
        "slice_thickness_source": "slice spacing",
        "pixel_spacing_mm": max(x, y),
    }
