"""The real lesions on which radiomics is timed and compared. They come from LUNGOPS_TEST_DATA."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

import highdicom
import numpy as np
import SimpleITK as sitk

from lungops.radiomics.itk import to_volume
from lungops.volume import Mask, Volume

Lesion = tuple[str, Volume, Mask]

COHORTS = {
    "luna-nodules": "luna-nodules/nodules.csv",
    "nsclc-lung1": "nsclc-tumours/lung1/patients.csv",
    "nsclc-lung2": "nsclc-tumours/lung2/patients.csv",
}


def data_folder() -> Path:
    if "LUNGOPS_TEST_DATA" not in os.environ:
        raise SystemExit("Set LUNGOPS_TEST_DATA to the folder with the real data sets.")
    return Path(os.environ["LUNGOPS_TEST_DATA"])


def whole_scans() -> Iterator[Lesion]:
    """Yield LIDC-IDRI-0001's nodule as its first reader drew it, LUNG1-001's tumour and the IBSI CT phantom's."""
    data = data_folder()
    scan = _series(next((data / "lidc-0001").rglob("*.179049373636438705059720603192")))
    segmentation = highdicom.seg.segread(next(next((data / "lidc-0001").rglob("*.89314.*")).glob("*.dcm")))
    drawn = segmentation.get_volume(combine_segments=True)
    outline = sitk.GetImageFromArray(np.ascontiguousarray(drawn.array.T).astype(np.uint8))
    outline.SetOrigin(drawn.position), outline.SetSpacing(drawn.spacing), outline.SetDirection(drawn.direction.ravel())
    yield _lesion("LIDC-IDRI-0001", scan, outline)
    scan = _series(next((data / "lung1-001").rglob("0.000000-NA-82046")))
    yield _lesion("LUNG1-001", scan, sitk.ReadImage(data / "lung1-001/extra/third-party-rasterised/GTV-1.nrrd"))
    phantom = data / "ibsi/ibsi_1_ct_radiomics_phantom/nifti"
    yield _lesion(
        "IBSI CT phantom", *map(sitk.ReadImage, (phantom / "image/phantom.nii.gz", phantom / "mask/mask.nii.gz"))
    )


def crops(cohort: str, every: int = 1) -> Iterator[Lesion]:
    """Yield every n-th crop of a cohort, unless its mask is empty."""
    manifest = data_folder() / COHORTS[cohort]
    for row in list(csv.DictReader(manifest.read_text().splitlines()))[::every]:
        lesion = _lesion(row["image"], *(sitk.ReadImage(manifest.parent / row[key]) for key in ("image", "mask")))
        if lesion[2].voxels.size:
            yield lesion


def _series(folder: Path) -> sitk.Image:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)), sitk.sitkInt16)


def _lesion(name: str, image: sitk.Image, mask: sitk.Image) -> Lesion:
    on_grid = sitk.Resample(mask, image, sitk.Transform(), sitk.sitkNearestNeighbor)
    return name, to_volume(image), Mask.around(sitk.GetArrayFromImage(on_grid))
