import math
from itertools import product

import numpy as np
import pytest
import SimpleITK as sitk

from lungops.errors import LungopsError, Rejection
from lungops.radiomics import extract_maps
from lungops.radiomics.maps import DESCRIPTOR_RANGES, glcm3d_maps
from lungops.radiomics.names import INVARIANT_DESCRIPTORS
from lungops.radiomics.sets import GLCM_22
from lungops.volume import Mask, Volume
from tests.radiomics.oracle import lesion, lesion_arrays, pyradiomics


@pytest.mark.parametrize(
    ("setting", "voxel_setting"),
    [
        ({}, {}),
        ({"force2D": True}, {"kernelRadius": 2, "maskedKernel": False, "initValue": -5}),
        ({"weightingNorm": "euclidean", "resampledPixelSpacing": [1.5, 1.5, 1.5]}, {}),
    ],
    ids=str,
)
def test_maps_equal_pyradiomics(setting, voxel_setting):
    image, mask = lesion(shape=(6, 11, 12))
    params = {"setting": setting, "voxelSetting": voxel_setting, "featureClass": {"glcm": GLCM_22}}
    ours, theirs = extract_maps(image, mask, params), pyradiomics(image, mask, params, voxelBased=True)
    assert list(ours) == list(theirs)
    for name, image in ours.items():
        assert image.GetOrigin() == pytest.approx(theirs[name].GetOrigin())
        found, expected = sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(theirs[name])
        # PyRadiomics' JointAverage is NaN wherever one direction has no pair.
        defined = ~np.isnan(expected) if name.endswith("JointAverage") else ...
        np.testing.assert_allclose(found[defined], expected[defined], 1e-6, 1e-7, err_msg=name)


def test_maps_of_other_classes_are_refused_by_name():
    with pytest.raises(LungopsError, match="Wavelet, glszm"):
        extract_maps(*lesion(), {"featureClass": {"glszm": None}, "imageType": {"Wavelet": None}})


def descriptors_by_definition(levels, n=32):
    """Integrate over the density of one window's matrix, cell by cell."""
    p = np.zeros((n, n))
    for a, b in product(np.ndindex(levels.shape), repeat=2):
        p[levels[a], levels[b]] += np.abs(np.subtract(a, b)).max() == 1
    p /= p.sum()
    i, j = np.indices(p.shape)
    x, y, px = (i + 1) / n, (j + 1) / n, p.sum(axis=1)
    sums, gaps = np.bincount((i + j).ravel(), p.ravel()), np.bincount(abs(i - j).ravel(), p.ravel())
    at_sum, at_gap, mean = 2 * np.arange(1, 2 * n) / (2 * n - 1), np.arange(1, n + 1) / n, (p * x).sum()
    variance, used = (p * (x - mean) ** 2).sum(), px > 0

    def entropy(shares):
        return -sum(share * math.log(share * shares.size) for share in shares.ravel() if share)

    return {
        "Autocorrelation": (p * x * y).sum(),
        "ClusterProminence": (p * (x + y - 2 * mean) ** 4).sum(),
        "ClusterShade": (p * (x + y - 2 * mean) ** 3).sum(),
        "Contrast": (p * (x - y) ** 2).sum(),
        "Correlation": (p * (x - mean) * (y - mean)).sum() / variance,
        "DifferenceAverage": gaps @ at_gap,
        "DifferenceEntropy": entropy(gaps),
        "DifferenceVariance": gaps @ (at_gap - gaps @ at_gap) ** 2,
        "Dissimilarity": (p * abs(x - y)).sum(),
        "Energy": ((p * n * n) ** 2).mean(),
        "Entropy": entropy(p),
        "Homogeneity": (p / (1 + (x - y) ** 2)).sum(),
        "Imc1": (entropy(p) - 2 * entropy(px)) / entropy(px),
        "Imc2": math.sqrt(1 - math.exp(-2 * (2 * entropy(px) - entropy(p)))),
        "InverseDifference": (p / (1 + abs(x - y))).sum(),
        "MCC": np.linalg.svdvals(p[used][:, used] / np.sqrt(np.outer(px[used], px[used])))[1],
        "MaximumProbability": p.max() * n * n,
        "SumAverage": sums @ at_sum,
        "SumEntropy": entropy(sums),
        "SumSquares": variance,
        "SumVariance": sums @ (at_sum - sums @ at_sum) ** 2,
    }


def test_glcm3d_descriptors_follow_their_definitions():
    hu, inside = lesion_arrays(shape=(8, 9, 10))
    hu[3, 4, 4:6] = 900, -2000
    maps, lesion_voxels = glcm3d_maps(Volume(hu, (1, 1, 1)), Mask.around(inside), margin=10)
    assert maps.shape == (21, *hu.shape)
    assert (lesion_voxels == inside).all()
    levels = ((hu + 1000) / 1400 * 32).clip(0, 31).astype(int)
    for voxel in [(3, 4, 4), (5, 2, 7), (0, 0, 0), (7, 4, 9)]:
        expected = descriptors_by_definition(levels[tuple(slice(max(i - 1, 0), i + 2) for i in voxel)])
        scaled = [np.interp(expected[name], DESCRIPTOR_RANGES[name], (0, 1)) for name in INVARIANT_DESCRIPTORS]
        np.testing.assert_allclose(maps[:, *voxel], scaled, atol=1e-6)


@pytest.mark.parametrize("depth", [1, 2])
def test_glcm3d_of_a_thin_flat_scan_is_uniform_at_one_millimetre(depth):
    volume = Volume(np.full((depth, 9, 9), -500, np.int16), (0.7, 0.7, 3.0))
    maps, inside = glcm3d_maps(volume, Mask(np.ones(volume.hu.shape, bool)), margin=2)
    assert inside.shape == (3 * depth, 6, 6)
    assert inside.all()
    assert (maps == maps[:, :1, :1, :1]).all()


def test_glcm3d_rejects_a_lesion_that_vanishes():
    with pytest.raises(Rejection, match="vanishes"):
        glcm3d_maps(Volume(np.zeros((9, 9, 9), np.int16), (0.2, 0.2, 0.2)), Mask(np.ones((1, 1, 1), bool)))
