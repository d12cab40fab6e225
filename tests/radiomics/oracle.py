"""Generated lesions, and PyRadiomics as the judge of their features."""

import copy
import logging
import warnings

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from lungops.radiomics import extract

ALL_CLASSES = dict.fromkeys(("shape", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"))
TEXTURES = {name: None for name in ALL_CLASSES if name != "shape"}


def image_of(array, spacing=(0.7, 0.9, 2.5), origin=(-102.3, 33.7, -250.1)):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing[: array.ndim])
    image.SetOrigin(origin[: array.ndim])
    return image


def lesion_arrays(seed=0, shape=(9, 21, 26), dtype=np.float32, smoothness=1.0):
    """A textured image and an irregular, off-centre mask with holes."""
    random = np.random.default_rng(seed)
    field = gaussian_filter(random.normal(size=shape), smoothness)
    hu = field / field.std() * 120 - 100 + random.normal(size=shape) * 10
    grid = np.indices(shape) / np.reshape(shape, (-1,) + (1,) * len(shape))
    inside = np.sqrt(((grid - 0.42) ** 2).sum(axis=0)) + random.normal(size=shape) * 0.04 < 0.3
    return hu.astype(dtype), inside.astype(np.uint8)


def lesion(seed=0, shape=(9, 21, 26), dtype=np.float32, **geometry):
    return tuple(image_of(array, **geometry) for array in lesion_arrays(seed, shape, dtype))


def pyradiomics(image, mask, params, **options):
    featureextractor = pytest.importorskip("radiomics.featureextractor")
    logging.getLogger("radiomics").setLevel(logging.CRITICAL)
    params = copy.deepcopy(params)
    params.setdefault("setting", {})["additionalInfo"] = False
    with warnings.catch_warnings(action="ignore"):
        return featureextractor.RadiomicsFeatureExtractor(params).execute(image, mask, **options)


def assert_same(ours, theirs):
    """Names, their order and values. The absolute part is for true zeros, whose noise a square root magnifies."""
    assert list(ours) == list(theirs), set(ours) ^ set(theirs)
    rooted = ("_MCC", "_Imc2", "_LeastAxisLength", "_MinorAxisLength", "_Flatness", "_Elongation")
    wrong = {
        name: (value, float(np.real(theirs[name])))
        for name, value in ours.items()
        if not np.isclose(
            value, float(np.real(theirs[name])), 1e-6, 1e-6 if name.endswith(rooted) else 1e-9, equal_nan=True
        )
    }
    # A percentile that falls on tied patterns splits them by PyRadiomics' rounding noise.
    tied = "lbp-3D-m2_firstorder_RobustMeanAbsoluteDeviation"
    if tied in wrong and np.isclose(*wrong[tied], rtol=0.02):
        del wrong[tied]
    assert not wrong, wrong


def assert_matches_pyradiomics(image, mask, params):
    ours = extract(image, mask, params)
    assert ours
    assert_same(ours, pyradiomics(image, mask, params))
