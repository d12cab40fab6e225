"""NIfTI, NRRD and MetaImage files, read through SimpleITK."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungops.errors import Rejection
from lungops.imaging.grid import Clipped, Grid, carry, upright_volume
from lungops.imaging.hounsfield import as_hounsfield
from lungops.imaging.limits import FILE_BYTES, MASK_LABELS, VOXELS
from lungops.volume import Mask, Volume

DAMAGED = "It is not a whole NIfTI, NRRD or MetaImage file with perpendicular axes. Export or copy it again."


def read_image(path: Path) -> Volume:
    """Read a CT volume. Raises Rejection for a bad file, and OSError for one that cannot be opened."""
    values, grid = _read(path)
    return upright_volume(as_hounsfield(values), grid)


def read_labels(path: Path, target: Grid, only: int | None = None) -> dict[int, Clipped]:
    """Read a mask image onto a scan's grid, with one mask for each non-zero value or for `only` that."""
    values, grid = _read(path)
    box = Mask.around(values != 0)
    values = values[box.box]
    labels = np.unique(values[box.voxels])
    if not labels.size:
        raise Rejection("The mask is empty. Outline the lesion or remove the row.")
    if (labels < 0).any() or (labels != np.round(labels)).any():
        raise Rejection("The mask has negative or fractional values. Name a mask of whole labels, with 0 outside.")
    MASK_LABELS.check(labels.size, "The mask")
    if only is not None and only not in labels:
        found = ", ".join(str(int(label)) for label in labels)
        raise Rejection(f"The mask has no label {only}, only {found}. Correct `mask_label` or the mask.")
    chosen = [int(label) for label in labels if only in (None, label)]
    return {label: carry(Mask.around(values == label, box.corner), grid, target) for label in chosen}


def _read(path: Path) -> tuple[np.ndarray, Grid]:
    FILE_BYTES.check(path.stat().st_size)
    path.open("rb").close()  # ITK would report a missing permission as an unknown format.
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_format(path))
    try:
        reader.ReadImageInformation()
        _check_layout(reader)
        if reader.GetImageIO() == "NiftiImageIO":
            _check_whole_nifti(path, reader)
        image = reader.Execute()
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile):
        raise Rejection(DAMAGED) from None
    volume = Volume(sitk.GetArrayFromImage(image), image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    axes = np.reshape(volume.direction, (3, 3))
    if not (np.allclose(axes.T @ axes, np.eye(3), atol=1e-3) and np.isfinite([volume.spacing, volume.origin]).all()):
        raise Rejection(DAMAGED)
    return volume.hu, Grid.of(volume)


def _format(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for name, suffixes in (("Nifti", ".nii"), ("Nrrd", ".nrrd .nhdr"), ("Meta", ".mha .mhd")):
        if suffix in suffixes.split():
            return f"{name}ImageIO"
    raise Rejection("It is not named .nii, .nii.gz, .nrrd, .nhdr, .mha or .mhd. For DICOM, use `dicom` in its cohort.")


def _check_layout(reader: sitk.ImageFileReader) -> None:
    if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
        raise Rejection(
            f"It has {reader.GetDimension()} dimensions and {reader.GetNumberOfComponents()} values a voxel. "
            "Save one 3D greyscale volume a file."
        )
    VOXELS.check(math.prod(reader.GetSize()))


def _check_whole_nifti(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills the missing end of a cut NIfTI file with zeros and says nothing."""
    size = int(float(reader.GetMetaData("vox_offset")))
    size += math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(size - 1)
        # Reading past the end makes gzip verify its checksum.
        if not file.read(2):
            raise EOFError
