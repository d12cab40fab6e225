"""`extract` beside PyRadiomics, setting by setting and on random lesions."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lungops.radiomics import extract
from lungops.radiomics.patch import LeftOut
from tests.radiomics.oracle import (
    TEXTURES,
    assert_matches_pyradiomics,
    assert_same,
    image_of,
    lesion,
    lesion_arrays,
    pyradiomics,
)

MILLIMETRE = {"resampledPixelSpacing": [1, 1, 1]}
SOME_CLASSES = {"firstorder": None, "glszm": None}
EVERY_FILTER = {
    name: {} for name in ("Original", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")
} | {"LoG": {"sigma": [1, 2.5]}, "LBP2D": {"binWidth": 1}}


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"binWidth": 7.5, "voxelArrayShift": 1000},
        {"binCount": 16},
        {"distances": [1, 3], "gldm_a": 2},
        {"distances": [2]},
        *({"weightingNorm": norm} for norm in ("euclidean", "manhattan", "infinity", "no_weighting")),
        *({"force2D": True, "force2Ddimension": axis} for axis in range(3)),
        MILLIMETRE,
        {"resampledPixelSpacing": [2, 1.5, 0], "padDistance": 0},
        {"resampledPixelSpacing": [0.7, 0.9, 2.5]},
        MILLIMETRE | {"interpolator": "sitkLinear"},
        MILLIMETRE | {"interpolator": 1},
        MILLIMETRE | {"interpolator": None},
        {"resegmentRange": [-200, 50]},
        {"resegmentRange": [20]},
        {"resegmentRange": [-1, 1.5], "resegmentMode": "sigma", "resegmentShape": True},
        {"resegmentRange": [0.1], "resegmentMode": "relative"},
        MILLIMETRE | {"normalize": True, "normalizeScale": 100, "removeOutliers": 1.3},
    ],
    ids=str,
)
def test_settings(setting):
    assert_matches_pyradiomics(*lesion(), {"setting": setting, "featureClass": {"shape": None, **TEXTURES}})


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize("setting", [{}, {"preCrop": True, "padDistance": 2}, MILLIMETRE | {"binCount": 20}], ids=str)
def test_filters(setting, dtype):
    images = EVERY_FILTER | {"LBP3D": {"binWidth": 0.2}}
    params = {"setting": setting, "imageType": images, "featureClass": SOME_CLASSES}
    assert_matches_pyradiomics(*lesion(1, dtype=dtype), params)


@pytest.mark.parametrize(
    "images",
    [
        {"Wavelet": {"wavelet": "db2", "level": 2, "start_level": 1}},
        {"Wavelet": {"force2D": True, "force2Ddimension": 1}},
        {"Gradient": {"gradientUseSpacing": False}},
        {"LBP2D": {"lbp2DMethod": "default", "lbp2DRadius": 1.5, "lbp2DSamples": 6, "force2Ddimension": 2}},
        {"LBP2D": {"lbp2DMethod": "ror", "lbp2DRadius": 2, "force2Ddimension": 1}},
        {"LBP3D": {"lbp3DLevels": 3, "lbp3DIcosphereRadius": 1.5, "lbp3DIcosphereSubdivision": 0, "binWidth": 0.1}},
    ],
    ids=str,
)
def test_filter_options(images):
    assert_matches_pyradiomics(*lesion(2), {"imageType": images, "featureClass": SOME_CLASSES})


def test_filters_of_a_lesion_that_touches_every_border():
    hu, inside = lesion_arrays(3, (7, 9, 10))
    images = EVERY_FILTER | {"LBP3D": {"binWidth": 0.2}}
    params = {"setting": MILLIMETRE, "imageType": images, "featureClass": {"shape": None, **SOME_CLASSES}}
    assert_matches_pyradiomics(image_of(hu), image_of(1 - inside), params)


def test_a_small_lesion_far_inside_a_large_image():
    hu, _ = lesion_arrays(4, (50, 64, 70))
    inside = np.zeros(hu.shape, np.uint8)
    inside[22:28, 27:36, 30:38] = lesion_arrays(4, (6, 9, 8))[1]
    assert_matches_pyradiomics(image_of(hu), image_of(inside), {"setting": MILLIMETRE})
    params = {"imageType": {"Wavelet": {}, "LoG": {"sigma": [0.5]}, "LBP3D": {}}, "featureClass": SOME_CLASSES}
    assert_matches_pyradiomics(image_of(hu), image_of(inside), params)


@pytest.mark.parametrize("setting", [{}, {"resampledPixelSpacing": [1, 1]}, {"force2D": True}], ids=str)
def test_2d_images(setting):
    params = {"setting": setting, "imageType": EVERY_FILTER, "featureClass": {"shape2D": None, **TEXTURES}}
    assert_matches_pyradiomics(*lesion(5, (24, 31)), params)


def test_2d_shape_of_one_slice_of_a_volume():
    hu, inside = lesion_arrays()
    inside[np.arange(len(inside)) != 4] = 0
    assert_matches_pyradiomics(image_of(hu), image_of(inside), {"setting": MILLIMETRE | {"force2D": True}})


def test_features_that_come_only_by_name():
    classes = {"shape": ["SphericalDisproportion", "Compactness2", "Compactness1"], "firstorder": ["StandardDeviation"]}
    assert_matches_pyradiomics(*lesion(), {"featureClass": classes})


def test_labels_and_channels():
    image, mask = lesion()
    channels = sitk.Compose(lesion(1)[1], mask * 3)
    assert_matches_pyradiomics(image, channels, {"setting": {"label": 3, "label_channel": 1}})


@pytest.mark.parametrize(
    "setting", [{"correctMask": True}, MILLIMETRE, {"resampledPixelSpacing": [0.7, 0.9, 2.5]}], ids=str
)
def test_a_mask_on_another_grid(setting):
    mask = image_of(lesion_arrays(0, (8, 12, 14))[1], (1.1, 1.3, 2.1), (-101.2, 34.9, -248.3))
    params = {"setting": setting, "imageType": {"Original": {}, "Square": {}}}
    assert_matches_pyradiomics(lesion()[0], mask, params)


@pytest.mark.parametrize("direction", [(-1, 0, 0, 0, 1, 0, 0, 0, -1), (0, 1, 0, 0, 0, 1, 1, 0, 0), "oblique"], ids=str)
def test_directions(direction):
    is_oblique = direction == "oblique"
    image, mask = lesion(spacing=(0.71, 0.93, 2.43) if is_oblique else (0.625, 0.5, 2.5))
    for each in (image, mask):
        each.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.1, 0.2, 0.3).GetMatrix() if is_oblique else direction)
    assert_matches_pyradiomics(image, mask, {"setting": MILLIMETRE})


def test_what_pyradiomics_leaves_out_is_left_out_with_a_warning():
    params = {"imageType": {"LoG": {"sigma": [1.0, 30.0]}}, "featureClass": {"firstorder": None, "shape2D": None}}
    with pytest.warns(LeftOut) as caught:
        assert_matches_pyradiomics(*lesion(), params)
    assert [str(warning.message).split(" is ")[0] for warning in caught] == [
        "featureClass shape2D",
        "LoG with sigma 30.0",
    ]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 7), st.integers(2, 9), st.integers(2, 9)),
    fill=st.sampled_from([0.1, 0.5, 0.9]),
    levels=st.sampled_from([1, 2, 5, 60]),
    force_2d=st.booleans(),
)
def test_random_voxels(seed, shape, fill, levels, force_2d):
    random = np.random.default_rng(seed)
    inside = np.pad(random.random(shape) < fill, 1).astype(np.uint8)
    assume(sum(len(set(along)) > 1 for along in np.nonzero(inside)) >= 2)
    spacing = tuple(random.uniform(0.4, 4, 3))
    image, mask = image_of(random.integers(0, levels, inside.shape) * 25.0 - 80, spacing), image_of(inside, spacing)
    params = {"setting": {"force2D": force_2d}, "featureClass": {"shape": None, **TEXTURES}}
    ours, theirs = extract(image, mask, params), pyradiomics(image, mask, params)
    if levels < 60:
        # Where two levels are exactly independent, PyRadiomics' rounding can drop the direction from this average.
        del ours["original_glcm_Imc2"], theirs["original_glcm_Imc2"]
    assert_same(ours, theirs)


@given(
    seed=st.integers(0, 10**6),
    pixel=st.sampled_from([0.5, 0.625, 0.703125, 0.9765625, 1.25]),
    thickness=st.sampled_from([0.625, 1.25, 2.0, 2.5, 5.0]),
    depth=st.integers(4, 9),
)
def test_random_lesions_are_resampled_alike(seed, pixel, thickness, depth):
    """These spacings put many new voxels exactly between two old ones."""
    origin = tuple(np.random.default_rng(seed).uniform(-400, 400, 3).round(3))
    image, mask = lesion(seed, (depth, 16, 19), spacing=(pixel, pixel, thickness), origin=origin)
    assert_matches_pyradiomics(image, mask, {"setting": MILLIMETRE})
