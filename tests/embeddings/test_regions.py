import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lungops.embeddings.regions import AxialScan, spread
from lungops.volume import Mask, Volume
from tests.embeddings.samples import generated_scan, plain_patches


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 9), st.floats(0.002, 0.3), st.integers(0, 99))
def test_patches_equal_a_count_of_pixels(height, width, grid, density, seed):
    voxels = np.random.default_rng(seed).random((4, height, width)) < density
    voxels[1, height // 3, width // 4] = True
    scan = AxialScan(Volume(np.zeros(voxels.shape), (1, 1, 1)), {"tumor": Mask.around(voxels)})
    patches = scan.whole_slices(np.arange(4), grid, 0.1).patches["tumor"]
    for found, mask in zip(patches, voxels, strict=True):
        assert list(np.flatnonzero(found)) == (list(plain_patches(mask, grid)) if mask.any() else [])


def test_only_slices_that_hold_a_region_are_needed():
    volume, masks = generated_scan()
    assert list(AxialScan(volume, {"tumor": masks["tumor"]}).needed_slices()) == [2, 3, 5]
    assert list(AxialScan(volume, masks).needed_slices()) == list(range(9))


def test_a_box_has_its_margin_up_to_the_edge_and_every_patch():
    volume, masks = generated_scan()
    scan = AxialScan(volume, {"box": masks["tumor"]})
    stack = scan.box(scan.needed_slices(), grid=2, margin_mm=8)
    assert np.array_equal(stack.images[:, 0], volume.hu[[2, 3, 5], 0:30, 20:56])
    assert stack.patches["box"].all()


def test_spread_takes_the_middle_of_equal_runs():
    assert list(spread(np.arange(10, 19), 3)) == [11, 14, 17]
    assert list(spread(np.arange(2), 5)) == [0, 1]
