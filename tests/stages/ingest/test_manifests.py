"""Images and masks that a manifest lists."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lungops.volume import Mask
from tests.imaging.phantom import Phantom, regridded


def ingest(site, phantom, drawn=None, values=None, rules="", suffix=".nii.gz"):
    drawn = drawn or phantom
    phantom.write_image(site.folder / f"ct{suffix}")
    drawn.write_image(site.folder / f"mask{suffix}", drawn.mask if values is None else values)
    site.list(f"007,ct{suffix},mask{suffix}")
    return site.ingest(rules)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_each_format(site, phantom, suffix):
    stored = ingest(site, phantom, suffix=suffix)
    phantom.assert_matches(stored.lesion)
    assert (stored.scan.patient_id, stored.scan.slice_thickness_mm, stored.lesion.manifest_row) == ("007", 2.5, 2)


@given(
    angles=st.tuples(*[st.floats(-180, 180)] * 3),
    spacing=st.tuples(*[st.floats(0.3, 5)] * 3),
    is_mirrored=st.booleans(),
    way=st.sampled_from(["same", "cropped", "flipped", "finer", "coronal"]),
)
def test_any_geometry_with_a_mask_on_another_grid(site, angles, spacing, is_mirrored, way):
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * [[1], [1 - 2 * is_mirrored], [1]]
    phantom = Phantom(spacing=spacing, axes=axes)
    phantom.assert_matches(ingest(site, phantom, regridded(phantom, way)).lesion, mm=0.01)


@pytest.mark.parametrize("spacing", [(2.5, 0.9, 0.7), (1, 1, 1)])
def test_a_mask_that_misses_the_image_is_rejected(site, phantom, spacing):
    stored = ingest(site, phantom, Phantom(origin=(300, 0, 0), spacing=spacing))
    assert "outside the image" in stored.lesion.reason
    assert stored.file(site.folder / "mask.nii.gz").status == "rejected"


def test_a_resampled_mask_stores_its_clipped_share(site, phantom):
    shifted = Phantom(origin=tuple(phantom.position([5, 0, 0])))
    lesion = ingest(site, phantom, regridded(shifted, "finer")).lesion
    assert lesion.clipped_share == pytest.approx(phantom.mask[5:].sum() / phantom.mask.sum())


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_foreground_255(site, phantom, dtype):
    phantom.assert_matches(ingest(site, phantom, values=phantom.mask.astype(dtype) * 255).lesion)


def test_several_labels_are_one_lesion_each_or_a_choice(site, phantom):
    values = phantom.mask.astype(np.uint8) * 2
    values[7:9, 20:23, 2:6] = 5
    first, second = ingest(site, phantom, values=values).lesions
    assert (first.name, second.name) == ("mask label 2", "mask label 5")
    phantom.assert_matches(first)
    phantom.with_mask(values == 5).assert_matches(site.ingest("mask_label = 5").lesion)
    assert "no label 1, only 2, 5" in site.ingest("mask_label = 1").lesion.reason


def test_masks_that_are_too_small_empty_or_no_masks(site, phantom):
    one = np.zeros_like(phantom.mask)
    one[3, 4, 5] = True
    assert "too small" in ingest(site, phantom, values=one).lesion.reason
    speck = Phantom(spacing=(0.02, 0.01, 0.01), origin=tuple(phantom.position([3.3, 4.3, 5.3])))
    assert "too small" in ingest(site, phantom, speck).lesion.reason
    assert "empty" in ingest(site, phantom, values=one * np.uint8(0)).lesion.reason
    assert "fractional" in ingest(site, phantom, values=phantom.mask * np.float32(0.7)).lesion.reason
    assert "negative" in ingest(site, phantom, values=phantom.hu).lesion.reason


NOT_HU = {
    "z-scores": lambda hu: (hu - hu.mean()) / hu.std(),
    "a window in bytes": lambda hu: ((hu + 1000) / 6).astype(np.uint8),
    "no intercept": lambda hu: hu + 1024,
    "blank": lambda hu: hu * 0,
}


@pytest.mark.parametrize("change", NOT_HU.values(), ids=NOT_HU)
def test_values_that_cannot_be_hu(site, phantom, change):
    phantom.hu = change(phantom.hu)
    stored = ingest(site, phantom)
    assert "cannot be HU" in stored.scan.reason and stored.lesion.status == "rejected"


@pytest.mark.parametrize("suffix", [".nrrd", ".nii.gz"])
def test_not_a_number_is_rejected(site, phantom, suffix):
    phantom.hu = np.where(phantom.mask, np.nan, phantom.hu)
    assert "not finite" in ingest(site, phantom, suffix=suffix).scan.reason


def test_the_stored_type_does_not_reach_the_digest(site, phantom):
    digest = ingest(site, phantom).lesion.digest
    phantom.hu = phantom.hu.astype(np.float64)
    assert ingest(site, phantom).lesion.digest == digest


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 200, -300])
def test_truncated_images_are_rejected_and_picked_up(site, phantom, suffix, kept):
    ingest(site, phantom, suffix=suffix)
    path = site.folder / f"ct{suffix}"
    path.write_bytes(path.read_bytes()[:kept])
    assert "not a whole" in site.ingest().scan.reason
    phantom.assert_matches(ingest(site, phantom, suffix=suffix).lesion)


def test_a_changed_raw_file_beside_its_header_is_noticed(site, phantom):
    ingest(site, phantom, suffix=".mhd")
    phantom.hu += 50
    (site.folder / "ct.raw").write_bytes(phantom.hu.tobytes())
    phantom.assert_matches(site.ingest().lesion)


def test_rows_share_an_image_and_give_its_parameters_and_lungs(site, phantom):
    ingest(site, phantom)
    lungs = ~phantom.mask
    phantom.write_image(site.folder / "lungs.nii", lungs.astype(np.uint8) * (1 + (phantom.hu > -800)).astype(np.uint8))
    header = "patient_id,image,mask,lesion_id,lung_mask,tube_current_ma,slice_thickness_mm"
    site.list("A,ct.nii.gz,mask.nii.gz,1,lungs.nii,80,", "A,ct.nii.gz,absent.nii,2,,,3", header=header)
    stored = site.ingest()
    scan = stored.scan
    assert (scan.tube_current_ma, scan.slice_thickness_mm, scan.slice_thickness_source) == (80, 3, "manifest")
    np.testing.assert_array_equal(Mask.read(site.night.store.path("masks", scan.lung_mask_digest)).voxels, lungs)
    assert [lesion.status for lesion in stored.lesions] == ["ready", "rejected"]
    assert "absent.nii is missing" in stored.lesions[1].reason
    site.list("A,ct.nii.gz,mask.nii.gz,1,,80,", "A,ct.nii.gz,mask.nii.gz,2,,90,", header=header)
    assert "disagree on tube_current_ma: 80.0, 90.0" in site.ingest().scan.reason


def test_every_bad_row_is_a_rejected_lesion(site, phantom):
    ingest(site, phantom)
    site.list("A,ct.nii.gz,mask.nii.gz", "A,ct.nii.gz,mask.nii.gz", "B,,mask.nii.gz", ",gone.nii,mask.nii.gz", "C,.,.")
    lesions = sorted(site.ingest().lesions, key=lambda lesion: lesion.manifest_row)
    assert [lesion.status for lesion in lesions] == ["ready"] + ["rejected"] * 4
    assert site.night.db.scalar("SELECT count(*) FROM files WHERE status = 'pending'") == 0
