"""NIfTI, NRRD and MetaImage files, read through SimpleITK."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungops.errors import Rejection
from lungops.imaging.grid import Clipped, Grid, carry, is_position, is_spacing, upright_volume
from lungops.imaging.hounsfield import as_hounsfield, check_finite
from lungops.imaging.limits import FILE_BYTES, MASK_LABELS, VOXELS
from lungops.volume import Mask, Volume

CHUNK_BYTES = 2**22
NIFTI_FLOATS = {"16": "f4", "64": "f8"}
DAMAGED = "It is not a whole NIfTI, NRRD or MetaImage file with perpendicular axes. Export or copy it again."


def read_image(path: Path) -> Volume:
    """Read a CT volume. Raises Rejection for a bad file, and OSError for one that cannot be opened."""
    values, grid = _read(path, must_be_finite=True)
    return upright_volume(as_hounsfield(values), grid)


def read_labels(path: Path, target: Grid, only: int | None = None) -> dict[int, Clipped]:
    """Read a mask image onto a scan's grid, with one mask for each non-zero value or for `only` that."""
    values, grid = _read(path, must_be_finite=False)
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


def open_image(path: Path, *, must_be_finite: bool = False) -> sitk.Image:
    """Return the image as it is stored, once it is known to be whole and within the limits."""
    FILE_BYTES.check(path.stat().st_size)
    path.open("rb").close()  # ITK would report a missing permission as an unknown format.
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_format(path))
    try:
        reader.ReadImageInformation()
        VOXELS.check(math.prod(reader.GetSize()) * reader.GetNumberOfComponents())
        if reader.GetImageIO() == "NiftiImageIO":
            _check_nifti(path, reader, must_be_finite)
        return reader.Execute()
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile):
        raise Rejection(DAMAGED) from None


def _read(path: Path, must_be_finite: bool) -> tuple[np.ndarray, Grid]:
    image = open_image(path, must_be_finite=must_be_finite)
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise Rejection(
            f"It has {image.GetDimension()} dimensions and {image.GetNumberOfComponentsPerPixel()} values a voxel. "
            "Save one 3D greyscale volume a file."
        )
    volume = Volume(sitk.GetArrayFromImage(image), image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    axes = np.reshape(volume.direction, (3, 3))
    if volume.hu.dtype.kind == "c" or not np.allclose(axes.T @ axes, np.eye(3), atol=1e-3):
        raise Rejection(DAMAGED)
    if not (is_spacing(volume.spacing) and is_position(volume.origin)):
        raise Rejection("Its spacing or origin cannot be in millimetres. Export it with its geometry.")
    return volume.hu, Grid.of(volume)


def _format(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for name, suffixes in (("Nifti", ".nii"), ("Nrrd", ".nrrd .nhdr"), ("Meta", ".mha .mhd")):
        if suffix in suffixes.split():
            return f"{name}ImageIO"
    raise Rejection("It is not named .nii, .nii.gz, .nrrd, .nhdr, .mha or .mhd. For DICOM, use `dicom` in its cohort.")


def _check_nifti(path: Path, reader: sitk.ImageFileReader, must_be_finite: bool) -> None:
    """ITK silently fills the missing end of a NIfTI file with zeros, and turns NaN into 0, which is water."""
    left = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    float_type = NIFTI_FLOATS.get(reader.GetMetaData("datatype")) if must_be_finite else None
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        byte_order = "<" if file.read(1) != b"\0" else ">"  # The header starts with its own size, 348.
        file.seek(int(float(reader.GetMetaData("vox_offset"))))
        while left:
            wanted = min(left, CHUNK_BYTES)
            if len(chunk := file.read(wanted)) < wanted:
                raise EOFError
            if float_type:
                check_finite(np.frombuffer(chunk, byte_order + float_type, wanted // int(float_type[1])))
            left -= wanted
        file.read(1)  # Reaching the end makes gzip verify its checksum.
