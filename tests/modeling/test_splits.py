import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungops.modeling.examples import Examples
from lungops.modeling.splits import SPLITS, stable_folds, stratified_folds

lesions = st.lists(st.tuples(st.integers(0, 30).map(str), st.sampled_from([0.0, 1.0])), min_size=1, max_size=60)


@pytest.mark.parametrize("split", SPLITS.values())
@given(rows=lesions)
def test_a_patient_has_one_fold_in_any_order_of_lesions(split, rows):
    def folds(rows):
        patients, labels = zip(*rows, strict=True)
        return set(zip(patients, split(patients, labels, 5, 1), strict=True))

    assert len(folds(rows)) == len(dict(rows))
    assert folds(rows) == folds(rows[::-1])


def test_stable_folds_stay_put_when_others_arrive():
    patients = [f"p{i}" for i in range(500)]
    folds = stable_folds(patients, [0] * 500, 5, 42)
    assert (stable_folds(patients[::3], [1] * 167, 5, 42) == folds[::3]).all()
    assert np.bincount(folds).min() > 75


@pytest.mark.parametrize("labels", [np.arange(100) < 20, np.arange(100.0)])
def test_stratified_folds_are_alike_and_follow_the_seed(labels):
    patients = [f"p{i}" for i in range(100)]
    folds = stratified_folds(patients, labels, 10, 42)
    assert set(np.bincount(folds)) == {10}
    assert np.ptp([labels[folds == fold].mean() for fold in range(10)]) < labels.std() / 4
    assert np.mean(folds == stratified_folds(patients, labels, 10, 43)) < 0.3


@given(rows=lesions)
def test_inner_folds_part_patients_and_have_both_classes_on_both_sides(rows):
    patients, y = map(np.array, zip(*rows, ("x", 0), ("y", 0), ("y", 1), ("z", 1), strict=True))
    for validation in Examples(y, y, patients, True, 0).inner_folds():
        assert not set(patients[validation]) & set(patients[~validation])
        assert set(y[validation]) == set(y[~validation]) == {0, 1}
