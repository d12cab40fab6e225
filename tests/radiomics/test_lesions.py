"""The feature sets, and the lesions on which radiomics usually goes wrong."""

import csv
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import map_coordinates

from lungops.errors import LungopsError, Rejection
from lungops.radiomics.itk import to_volume
from lungops.radiomics.lesions import measure
from lungops.radiomics.sets import FEATURE_SETS, find_set
from lungops.volume import Mask, Volume
from tests.radiomics.oracle import assert_same, image_of, lesion_arrays, pyradiomics

SIZES = {"radiomics-3d": 105, "radiomics-2d": 105, "radiomics-filtered-2d": 1032, "radiomics-filtered-3d": 2525}
PLAIN = FEATURE_SETS["radiomics-3d"]


@pytest.fixture(params=["lungops", "pyradiomics"])
def engine(request):
    if request.param == "pyradiomics":
        pytest.importorskip("radiomics")
    return request.param


def scan(shape=(7, 21, 26)):
    hu, inside = lesion_arrays(shape=shape)
    return to_volume(image_of((hu * 2).astype(np.int16))), Mask.around(inside)


@pytest.mark.parametrize("name", SIZES)
def test_both_engines_give_the_same_vector(name):
    pytest.importorskip("radiomics")
    ours = measure(*scan(), FEATURE_SETS[name])
    assert list(ours) == FEATURE_SETS[name].feature_names
    assert np.isfinite(list(ours.values())).sum() == SIZES[name]
    assert_same(ours, measure(*scan(), FEATURE_SETS[name], "pyradiomics"))


def test_radiomics_3d_is_pyradiomics_on_clipped_float_hu():
    volume, mask = scan()
    assert volume.hu.max() > 400
    images = image_of(volume.hu.clip(-1000, 400).astype(np.float32)), image_of(mask.on_grid(volume.hu.shape) * 1)
    theirs = pyradiomics(*images, {"setting": {"resampledPixelSpacing": [1, 1, 1], "binWidth": 25}})
    del theirs["original_glcm_MCC"], theirs["original_glcm_SumAverage"]
    assert_same(measure(volume, mask, PLAIN), theirs)


@pytest.mark.parametrize(("pooling", "area"), [("", 20), (":median", 20), (":mean", 32), (":max", 64)])
def test_slices_are_pooled_without_the_small_ones(pooling, area):
    inside = np.zeros((5, 14, 14), bool)
    for z, (height, width) in enumerate([(3, 3), (3, 4), (4, 5), (8, 8), (1, 12)]):
        inside[z, :height, :width] = True
    volume = Volume(lesion_arrays(shape=inside.shape)[0], (1, 1, 1))
    values = measure(volume, Mask.around(inside), FEATURE_SETS[f"radiomics-2d{pooling}"])
    assert values["original_shape_VoxelVolume"] == area


def test_how_a_scan_is_stored_does_not_count():
    volume, mask = scan()
    assert measure(volume, mask, PLAIN) == measure(replace(volume, hu=volume.hu.astype(np.float32)), mask, PLAIN)


def test_two_slices_follow_the_mirrored_spline(engine):
    hu = lesion_arrays(shape=(2, 12, 13))[0]
    inside = np.zeros(hu.shape, bool)
    inside[:, 2:9, 3:11] = True
    z, y, x = np.meshgrid((np.arange(4) + 0.5) / 2 - 0.5, range(2, 9), range(3, 11), indexing="ij")
    expected = map_coordinates(hu.astype(float), [z, y, x], mode="mirror")
    values = measure(Volume(hu, (1, 1, 2)), Mask.around(inside), PLAIN, engine)
    found = [values[f"original_firstorder_{name}"] for name in ("Minimum", "Maximum", "Mean", "Variance")]
    assert found == pytest.approx([expected.min(), expected.max(), expected.mean(), expected.var()], rel=1e-6)


def test_new_voxels_on_old_ones_keep_their_value():
    hu = np.zeros((6, 8, 8), np.int16)
    hu[:, :, :3] = np.random.default_rng(0).integers(-900, 300, (6, 8, 3))
    values = measure(Volume(hu, (1, 1, 3)), Mask(np.ones((4, 4, 4), bool), (1, 2, 3)), PLAIN)
    assert values["original_firstorder_Minimum"] == values["original_firstorder_Maximum"] == 0


@pytest.mark.parametrize("hu", [-1000, 0, 40])
@pytest.mark.parametrize("name", SIZES)
def test_a_flat_scan_has_no_texture_under_any_filter(name, hu):
    volume = Volume(np.full((14, 30, 30), hu, np.int16), (0.7, 0.7, 2.5))
    values = measure(volume, Mask(np.ones((3, 8, 9), bool), (5, 11, 10)), FEATURE_SETS[name])
    assert np.isfinite(list(values.values())).all()
    for ending, expected in {"_Variance": 0, "glcm_Contrast": 0, "_Correlation": 1, "_Coarseness": 1e6}.items():
        # On a plateau, rounding decides the bits of the planar pattern, as in scikit-image.
        assert {value for key, value in values.items() if key.endswith(ending) and "lbp-2D" not in key} == {expected}


def test_a_lesion_may_fill_its_whole_scan():
    volume = Volume(lesion_arrays(shape=(4, 6, 8))[0], (0.5, 0.5, 2.0))
    values = measure(volume, Mask(np.ones((4, 6, 8), bool)), PLAIN)
    assert values["original_shape_VoxelVolume"] == 8 * 3 * 4


def test_filters_that_a_thin_scan_cannot_have_are_nan():
    volume = Volume(lesion_arrays(shape=(2, 12, 12))[0], (1, 1, 2.5))
    feature_set = FEATURE_SETS["radiomics-filtered-3d"]
    values = measure(volume, Mask(np.ones((2, 5, 5), bool), (0, 3, 3)), feature_set)
    assert list(values) == feature_set.feature_names
    missing = {name.split("_")[0] for name, value in values.items() if np.isnan(value)}
    assert missing == {"log-sigma-4-5-mm-3D", "log-sigma-5-0-mm-3D"}


@pytest.mark.parametrize(
    ("shape", "spacing", "name"),
    [
        ((0, 0, 0), 1.0, "radiomics-3d"),
        ((1, 1, 1), 0.7, "radiomics-3d"),
        ((1, 1, 6), 0.7, "radiomics-filtered-3d"),
        ((2, 2, 2), 0.1, "radiomics-3d"),
        ((3, 3, 3), 1.0, "radiomics-2d"),
        ((4, 1, 5), 1.0, "radiomics-filtered-2d"),
    ],
)
def test_too_small_a_lesion_is_rejected(shape, spacing, name, engine):
    volume = Volume(lesion_arrays(shape=(12, 12, 12))[0], (spacing,) * 3)
    with pytest.raises(Rejection, match="too small to measure"):
        measure(volume, Mask(np.ones(shape, bool), (1, 1, 1)), FEATURE_SETS[name], engine)


def test_too_large_a_lesion_is_rejected_before_any_work(engine):
    with pytest.raises(Rejection, match="too large to measure"):
        measure(Volume(np.zeros((9, 9, 9), np.int16), (700, 700, 700)), Mask(np.ones((8, 8, 8), bool)), PLAIN, engine)


def test_a_set_from_a_parameter_file(tmp_path, engine):
    files = {"mine": tmp_path / "mine.yaml"}
    files["mine"].write_text("setting: {label: 4, binWidth: 50}\nfeatureClass:\n  firstorder: [Maximum, Entropy]\n")
    volume, mask = scan()
    mine = find_set("mine", files)
    values = measure(volume, mask, mine, engine)
    assert list(values) == ["original_firstorder_Maximum", "original_firstorder_Entropy"]
    assert values["original_firstorder_Maximum"] == volume.hu[mask.box][mask.voxels].max()


def test_a_recipe_follows_meaning_and_not_spelling(tmp_path):
    def recipe(text, engine="lungops"):
        (tmp_path / "mine.yaml").write_text(text)
        return find_set("mine", {"mine": tmp_path / "mine.yaml"}).recipe(engine)

    first = recipe("setting: {binWidth: 50}\nfeatureClass: {glcm: , ngtdm: }")
    assert first == recipe("# Mine\nfeatureClass:\n  glcm: []\n  ngtdm:\nsetting:\n  binWidth: 50.0\n")
    assert first != recipe("setting: {binWidth: 40}\nfeatureClass: {glcm: , ngtdm: }")
    assert first != recipe("setting: {binWidth: 50}\nfeatureClass: {ngtdm: , glcm: }")
    assert first != recipe("setting: {binWidth: 50}\nfeatureClass: {glcm: , ngtdm: }", "pyradiomics")


def test_finding_sets(tmp_path):
    assert find_set("resnet18", {}) is None
    with pytest.raises(LungopsError, match="built-in"):
        find_set("radiomics-3d", {"radiomics-3d": tmp_path / "mine.yaml"})


def test_the_sets_load_nothing_heavy():
    code = "import sys, lungops.radiomics.sets; print({'numba', 'SimpleITK', 'radiomics', 'pywt'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_real_nodules_agree_with_pyradiomics(real_data):
    pytest.importorskip("radiomics")
    folder = real_data / "luna-nodules"
    rows = list(csv.DictReader((folder / "nodules.csv").read_text().splitlines()))
    two_slices = next(row for row in rows if "0008_R_1" in row["image"])
    for row in [*rows[::40], two_slices]:
        volume, labels = (to_volume(sitk.ReadImage(folder / row[key])) for key in ("image", "mask"))
        lesion = (volume, Mask.around(labels.hu), PLAIN)
        assert_same(measure(*lesion), measure(*lesion, "pyradiomics"))
