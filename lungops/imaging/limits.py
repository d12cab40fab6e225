"""The largest inputs that ingest accepts. Each is checked before the memory for it is taken."""

from typing import NamedTuple

from lungops.errors import Rejection


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, amount: float, subject: str = "It") -> None:
        if amount > self.most:
            raise Rejection(
                f"{subject} has {amount:,.0f} {self.unit}, over the limit of {self.most:,}. Crop, split or remove it."
            )


FILE_BYTES = Limit(2 * 1024**3, "bytes")
INFLATED_BYTES = Limit(1024**3, "bytes or more once inflated")
XML_BYTES = Limit(32 * 1024**2, "bytes of XML")
VOXELS = Limit(1024 * 1024 * 1024, "voxels")
CONTOUR_POINTS = Limit(5_000_000, "contour points")
CONTOUR_CROSSINGS = Limit(20_000_000, "crossings of pixel rows in one slice")
SLICE_PIXELS = Limit(4096 * 4096, "pixels in one slice")
MASK_LABELS = Limit(100, "different labels")
BOXES = Limit(50, "boxes on one slice")
