"""Every fit and contrast of the `glmm` data set against R's glmmTMB, glm and emmeans."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln

from benchmarks.sensitivity_studies import TRUE_REGION
from lungops.sensitivity import contrasts, mixed
from lungops.sensitivity.grid import distinct_splits
from lungops.sensitivity.laplace import Cells
from lungops.sensitivity.likelihood import maximise
from lungops.sensitivity.regions import Region
from lungops.sensitivity.study import Study
from lungops.sensitivity.transfer import by_accuracy

REFERENCE_METHODS = {"planted": "m09", "no_effect": "m01", "large": "m02"}
COEFFICIENT, RELATIVE_SE = 1e-3, 1e-3


@pytest.fixture(scope="module")
def read(real_data):
    return lambda name: pd.read_csv(real_data / "glmm" / f"{name}.csv")


@pytest.fixture(scope="module", params=REFERENCE_METHODS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def study(read, name):
    whole = Study.of(read(f"{name}_cases"), read(f"{name}_outcomes"))
    assert by_accuracy(whole)[0] == REFERENCE_METHODS[name]
    return whole.where(whole.has(TRUE_REGION.limits))


@pytest.fixture(scope="module")
def check(read):
    def compare(study, model, coefficients, covariance, log_likelihood, sds):
        terms, summary, deviations = (
            read(table).query(f"study == '{study}' and model == '{model}' and engine in ('glmmtmb', 'glm')")
            for table in ("fits_coefficients", "fits_summary", "fits_random_sd")
        )
        assert_allclose(coefficients, terms["estimate"], atol=COEFFICIENT, rtol=0)
        assert_allclose(np.sqrt(np.diag(covariance)), terms["se"], rtol=RELATIVE_SE)
        assert log_likelihood == pytest.approx(summary["loglik"].item(), abs=1e-4)
        assert sorted(filter(None, sds)) == pytest.approx(sorted(deviations["sd"]), abs=COEFFICIENT)

    return compare


def test_equations_2_3_and_10(study, name, check):
    distance = TRUE_REGION.distance(study.cases)
    fits = {
        "eq2": mixed.fit_pooled(study, distance > 0),
        "eq3": mixed.fit_population(study, distance[None] > 0)[0],
        "eq10": mixed.fit_population(study, distance[None])[0],
    }
    for model, fit in fits.items():
        check(name, model, fit.coefficients, fit.covariance, fit.log_likelihood, [fit.sd_case, fit.sd_method])


@pytest.mark.parametrize("model", ["eq5", "eq8"])
def test_equations_5_and_8(study, name, check, model):
    distance = TRUE_REGION.distance(study.cases)
    fit = mixed.fit_per_method(study, distance > 0 if model == "eq5" else distance)
    unit = np.eye(len(fit.coefficients))
    intercepts, slopes = unit[::2], unit[1::2] - unit[::2] * (model == "eq5")
    base = study.methods.index(REFERENCE_METHODS[name])
    to_r = np.vstack([intercepts[base], slopes[base], *(np.delete(x - x[base], base, 0) for x in (intercepts, slopes))])
    check(name, model, to_r @ fit.coefficients, to_r @ fit.covariance @ to_r.T, fit.log_likelihood, [fit.sd_case])
    if model == "eq8":
        decay = contrasts.decay_odds(fit, study.methods)
        assert_allclose(
            decay[["odds_at_edge", "odds_ratio"]].T, np.exp(np.array([intercepts, slopes]) @ fit.coefficients)
        )


def test_marginal_mean_contrasts(study, name, read):
    fit = mixed.fit_per_method(study, TRUE_REGION.distance(study.cases) > 0)
    expected = read(f"{name}_eq5_contrasts").query("engine == 'glmmtmb'")
    pairs = contrasts.method_pairs(fit, study.methods)
    flipped = pairs.assign(method=pairs["against"], against=pairs["method"], log_odds=-pairs["log_odds"])
    both = pd.concat([pairs, flipped]).set_index(["quality", "method", "against"])
    wanted = expected.query("family == 'method_pairs'")
    found = both.loc[[(("HQ", "LQ")[int(row.within)], *row.contrast.split(" - ")) for row in wanted.itertuples()]]
    assert len(found) == 756
    assert_allclose(found["log_odds"], wanted["log_or"], atol=COEFFICIENT, rtol=0)
    assert_allclose(found["se"], wanted["se"], rtol=RELATIVE_SE)
    assert_allclose(found[["p", "p_tukey"]], wanted[["p", "p_tukey"]], atol=2e-3, rtol=0)

    reference = REFERENCE_METHODS[name]
    table = contrasts.quality_odds(fit, study.methods, reference, pairs).set_index("method")
    by_quality = expected.query("family == 'lq_vs_hq'").set_index("within").loc[table.index]
    assert_allclose(table[["odds_ratio", "p"]], by_quality[["odds_ratio", "p"]], rtol=1e-3, atol=1e-3)
    assert_allclose(table["odds_lq"] / table["odds_hq"], table["odds_ratio"])
    for side, column in enumerate(["hq", "lq"]):
        rows = wanted[wanted["contrast"].str.endswith(reference) & (wanted["within"] == str(side))]
        ours = table.loc[rows["contrast"].str[:3], [f"{column}_vs_reference", f"{column}_p_tukey"]]
        assert_allclose(ours, rows[["odds_ratio", "p_tukey"]], rtol=1e-3, atol=2e-3)


def test_equation_3_over_the_grid(study, name, read):
    points = read(f"{name}_grid_points").dropna().drop_duplicates("partition").set_index("partition")
    regions = [Region(dict(zip(TRUE_REGION.limits, row[:3], strict=True))) for row in points.to_numpy()]
    inside = np.array([region.contains(study.cases) for region in regions])
    grid = {parameter: sorted(parameter.thresholds, key=parameter.badness) for parameter in TRUE_REGION.limits}
    assert sorted(map(bytes, distinct_splits(study, grid, 10).inside)) == sorted(map(bytes, inside))

    fits = dict(zip(points.index, mixed.fit_population(study, ~inside), strict=True))
    expected = read(f"{name}_grid_fits").query("engine in ('glmmtmb', 'glmm_py')")
    assert set(expected["partition"]) == set(fits)
    ours = [fits[partition] for partition in expected["partition"]]
    estimates = [[*fit.coefficients, fit.sd_case, fit.sd_method] for fit in ours]
    assert_allclose(estimates, expected[["intercept", "beta1", "sd_case", "sd_method"]], atol=COEFFICIENT, rtol=0)
    errors = [np.sqrt(np.diag(fit.covariance)) for fit in ours]
    assert_allclose(errors, expected[["intercept_se", "beta1_se"]], rtol=RELATIVE_SE)


def fit_table(failures, trials, case_terms, method_terms, sd_method):
    n_cases, n_methods = trials.shape
    counts = (x[None, :, None].astype(float) for x in (failures, trials, case_terms))
    cells = Cells(*counts, np.ones((1, n_cases)), method_terms.astype(float), np.ones(n_methods))
    found = maximise(cells, np.zeros((1, case_terms.shape[1])), (1, sd_method))
    assert found.converged[0]
    return found.coefficients[0], found.covariance[0], found.log_likelihood[0], found.sds[0]


def test_binomial_counts_with_missing_cells(read, check):
    table = read("cbpp").pivot(index="herd", columns="period").fillna(0)
    sick, size = table["incidence"].to_numpy(), table["size"].to_numpy()
    periods = np.column_stack([np.ones(4), np.eye(4)[:, 1:]])
    coefficients, covariance, log_likelihood, sds = fit_table(sick, size, np.ones((len(sick), 4)), periods, 0)
    check("cbpp", "bernoulli", coefficients, covariance, log_likelihood, sds)
    orders = (gammaln(size + 1) - gammaln(sick + 1) - gammaln(size - sick + 1)).sum()
    check("cbpp", "counts", coefficients, covariance, log_likelihood + orders, sds)


def test_crossed_effects_with_covariates_of_both(read, check):
    rows = read("verbagg")
    answers = (rows.pivot(index="id", columns="item", values="r2") == "Y").to_numpy()
    people, items = rows.groupby("id").first(), rows.groupby("item").first()
    case_terms, method_terms = np.ones((len(people), 6)), np.ones((len(items), 6))
    case_terms[:, 1:3] = np.column_stack([people["Anger"], people["Gender"] == "M"])
    method_terms[:, 3:] = np.column_stack(
        [items["btype"] == "scold", items["btype"] == "shout", items["situ"] == "self"]
    )
    check("verbagg", "main", *fit_table(answers, np.ones(answers.shape), case_terms, method_terms, 1))
