"""Effect sizes against their textbook values, and their behaviour under chance. All data here are generated."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungops.quality import effects
from lungops.quality.effects import Groups, category_effect, feature_effects, number_effect

THRESHOLD = 0.3


def groups(n_reference, n):
    return Groups.of(np.arange(n_reference), np.arange(n))


def is_shifted(effect):
    return effect.size > effect.limit(THRESHOLD)


def normal_effect(rng, n_reference, n, mean=0.0, spread=1.0):
    return number_effect(np.r_[rng.normal(size=n_reference), rng.normal(mean, spread, n)], groups(n_reference, n))


def test_two_classes_give_cohens_h():
    values = np.repeat(["1", "0", "1", "0"], [4000, 6000, 1700, 8300])
    h = 2 * np.arcsin(0.4**0.5) - 2 * np.arcsin(0.17**0.5)
    assert category_effect(values, groups(10_000, 10_000)).size == pytest.approx(h, abs=0.002)


@pytest.mark.parametrize("d", [0.2, 0.5, 1.0])
def test_normal_numbers_give_nearly_cohens_d(d):
    assert normal_effect(np.random.default_rng(0), 50_000, 50_000, d).size == pytest.approx(0.95 * d, abs=0.03)


def test_a_change_of_spread_alone_is_found():
    assert is_shifted(normal_effect(np.random.default_rng(0), 500, 500, spread=2))


def test_the_size_does_not_follow_the_number_of_patients():
    rng = np.random.default_rng(0)
    sizes = []
    for n_reference, n in [(60, 60), (300, 300), (2000, 60), (2000, 2000)]:
        trials = np.r_[rng.normal(size=(n_reference, 300)), rng.normal(0.6, size=(n, 300))]
        sizes.append(feature_effects(trials, groups(n_reference, n))[0].size)
    assert np.ptp(sizes) < 0.04


def test_a_small_difference_stays_small_however_certain():
    effect = normal_effect(np.random.default_rng(0), 100_000, 100_000, 0.1)
    assert effect.size > effect.noise and not is_shifted(effect)


@pytest.mark.parametrize(("n_reference", "n"), [(10, 10), (40, 40), (400, 10)])
def test_chance_rarely_raises_an_alarm(n_reference, n):
    rng, both = np.random.default_rng(1), groups(n_reference, n)
    _, numbers = feature_effects(rng.lognormal(size=(n_reference + n, 3000)), both)
    kernels = [category_effect(rng.zipf(1.7, n_reference + n), both) for _ in range(1000)]
    assert np.mean([is_shifted(effect) for effect in numbers]) < 0.004
    assert np.mean([is_shifted(effect) for effect in kernels]) < 0.004


@pytest.mark.parametrize(("usual", "other"), [(1.0, 5.0), (5.0, 1.0)])
def test_a_minority_value_is_seen_on_either_side_of_a_tie(usual, other):
    values = np.repeat([usual, other], [370, 30])
    assert number_effect(values, groups(200, 200)).size == pytest.approx(2 * np.arcsin(0.15**0.5), abs=0.02)


def test_a_patient_counts_once():
    values = np.random.default_rng(0).normal(size=60)
    repeats = np.r_[np.ones(59, int), 100]
    many_lesions = Groups.of(np.arange(30), np.repeat(np.arange(30), repeats[30:]))
    assert number_effect(np.repeat(values, repeats), many_lesions) == number_effect(values, groups(30, 30))


@given(st.lists(st.integers(0, 9), min_size=5, max_size=40), st.lists(st.integers(0, 9), min_size=5, max_size=40))
def test_the_effect_ignores_units_and_which_side_is_the_reference(a, b):
    effect = number_effect(np.array(a + b, float), groups(len(a), len(b)))
    assert effect == number_effect(np.exp(b + a), groups(len(b), len(a)))
    assert 0 <= effect.size <= np.pi


def test_a_set_is_its_features_whatever_the_chunks(monkeypatch):
    rng, both = np.random.default_rng(0), groups(100, 100)
    values = rng.normal(size=(200, 7))
    values[100:] += 1
    values[:, 0], values[100:, 1] = 3, np.nan
    whole, each = feature_effects(values, both)
    assert each == [number_effect(column, both) for column in values.T]
    assert each[0].size == 0 and each[1].size > 2
    assert whole.size == pytest.approx(np.sqrt(np.mean([effect.size**2 for effect in each])), abs=0.002)
    monkeypatch.setattr(effects, "CHUNK_VALUES", 500)
    assert feature_effects(values, both) == (whole, each)


def test_copies_of_one_feature_are_no_more_evidence_than_it_is():
    rng, both = np.random.default_rng(0), groups(30, 30)
    column = rng.normal(size=(60, 1))
    assert feature_effects(np.tile(column, 50), both)[0] == number_effect(column[:, 0], both)
    assert feature_effects(rng.normal(size=(60, 50)), both)[0].noise < number_effect(column[:, 0], both).noise / 2
