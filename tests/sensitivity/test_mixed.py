from dataclasses import replace

import glmm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benchmarks.sensitivity_studies import TRUE_REGION, generated_study, long_outcomes, study_of
from lungops.sensitivity import contrasts
from lungops.sensitivity.mixed import fit_per_method, fit_pooled, fit_population


def untidy_study(seed, n_methods=8):
    """A fifth of the outcomes is missing, and patients have several lesions, not always on the same side."""
    study, generator = generated_study(seed, 150, n_methods=n_methods), np.random.default_rng(seed)
    missing = generator.random(study.failed.shape) < 0.2
    missing[:, 0] = False
    cases = study.cases.assign(patient_id=np.sort(generator.integers(110, size=len(study))).astype(str))
    return study_of(cases, np.where(missing, np.nan, study.failed))


def peer_fit(study, covariate, formula):
    rows = long_outcomes(study).merge(study.cases.assign(x=covariate.astype(float)))
    return glmm.fit(
        {name: rows[name].tolist() for name in ("failed", "x", "method", "patient_id")}, formula, "binomial"
    )


def outside_of(study):
    return TRUE_REGION.distance(study.cases) > 0


@pytest.mark.filterwarnings("ignore::glmm.SingularFitWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("covariate_of", [outside_of, lambda study: TRUE_REGION.distance(study.cases)])
def test_missing_outcomes_and_several_lesions_match_the_peer(seed, covariate_of):
    study = untidy_study(seed)
    covariate = covariate_of(study)
    (fit,) = fit_population(study, covariate[None])
    expected = peer_fit(study, covariate, "failed ~ x + (1 | patient_id) + (1 | method)")
    assert_allclose(fit.coefficients, expected.beta, atol=1e-3)
    assert_allclose(np.sqrt(np.diag(fit.covariance)), expected.se, rtol=1e-3)
    assert_allclose([fit.sd_case, fit.sd_method], np.sqrt(expected.tau2), atol=2e-3)


def test_equation_5_with_missing_outcomes_matches_the_peer():
    study = untidy_study(1, n_methods=4)
    fit = fit_per_method(study, outside_of(study))
    expected = peer_fit(study, outside_of(study), "failed ~ x * method + (1 | patient_id)")
    table = contrasts.contrast(fit, np.array([1, 2, 4, 6]), np.zeros(4, int))
    assert_allclose(table["log_odds"], expected.beta[1:5], atol=1e-3)
    assert_allclose(table["se"], expected.se[1:5], rtol=1e-3)


def test_fits_made_together_equal_fits_made_alone():
    study = untidy_study(0)
    covariates = np.array([study.cases["tube_current_ma"] < limit for limit in (150, 200, 300, 400)])
    for together, covariate in zip(fit_population(study, covariates), covariates, strict=True):
        assert_allclose(together.coefficients, fit_population(study, covariate[None])[0].coefficients, atol=1e-5)


def test_zero_variances_are_stated_and_leave_the_pooled_model():
    outside = np.arange(60) >= 30
    turns = (np.arange(60)[:, None] + np.arange(6)) % 6
    study = study_of(pd.DataFrame(index=range(60)), turns < 1 + 2 * outside[:, None])
    (fit,), pooled = fit_population(study, outside[None]), fit_pooled(study, outside)
    assert (fit.status, fit.sd_case, fit.sd_method) == ("fitted", 0, 0)
    assert fit.note == "the case variance is zero; the method variance is zero"
    assert np.exp(fit.coefficients[1]) == pytest.approx(5, rel=1e-4)
    assert_allclose(fit.covariance, pooled.covariance, rtol=1e-3)


def test_a_side_without_failures_gives_no_number():
    study = generated_study(0, 80)
    outside = outside_of(study)
    study = replace(study, failed=study.failed * outside[:, None])
    for fit in (fit_pooled(study, outside), *fit_population(study, outside[None])):
        assert (fit.status, fit.coefficients) == ("separation", None)
        assert "odds_ratio" not in contrasts.slope(fit)


def test_one_separated_method_loses_only_its_own_odds_ratios():
    study = generated_study(0, 150, n_methods=6)
    outside = outside_of(study)
    study.failed[~outside, 2] = 0
    fit = fit_per_method(study, outside)
    table = contrasts.quality_odds(fit, study.methods, "m01", contrasts.method_pairs(fit, study.methods))
    assert fit.note == "separation leaves some odds ratios undefined for m03"
    assert list(table["odds_ratio"].isna()) == [False, False, True, False, False, False]
    assert table["lq_vs_reference"].notna().all() and np.isnan(table["hq_p_tukey"][2])


@pytest.mark.parametrize(
    ("n_methods", "status", "note"), [(1, "too_few_methods", "one method"), (3, "fitted", "too few")]
)
def test_too_few_methods_are_stated(n_methods, status, note):
    study = generated_study(0, 200, n_methods=n_methods, sd_case=1)
    (fit,) = fit_population(study, outside_of(study)[None])
    assert fit.status == status and note in fit.note


def test_methods_that_fail_together_give_a_runaway_and_no_number():
    study = generated_study(0, 300, n_methods=6, sd_case=12)
    outside = outside_of(study)
    for fit in (*fit_population(study, outside[None]), fit_per_method(study, outside)):
        assert (fit.status, fit.coefficients) == ("runaway", None) and fit.sd_case > 5


@given(st.integers(0, 999), st.integers(4, 30), st.integers(1, 5), st.sampled_from([0, 1, 4, 30]))
@pytest.mark.filterwarnings("error")
def test_any_small_study_gives_finite_numbers_or_a_reason(seed, n_cases, n_methods, sd_case):
    study = generated_study(seed, n_cases, n_methods=n_methods, sd_case=sd_case)
    distance = TRUE_REGION.distance(study.cases)
    for covariate in (distance > 0, distance):
        for fit in (*fit_population(study, covariate[None]), fit_per_method(study, covariate)):
            assert (fit.status == "fitted") == (fit.coefficients is not None)
            assert fit.note or (np.isfinite(fit.coefficients).all() and (np.diag(fit.covariance) > 0).all())


def test_a_patient_with_hundreds_of_settings_is_refused_where_memory_would_run_out():
    study = generated_study(0, 2000, n_methods=6)
    study.cases.loc[:999, "patient_id"] = "one"
    distance = np.linspace(-1, 1, len(study))
    assert fit_per_method(study, distance).status == fit_population(study, distance[None])[0].status == "too_large"
    assert fit_population(study, distance[None] > 0)[0].status == "fitted"
