from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from benchmarks.sensitivity_studies import TRUE_REGION, generated_study, study_of
from lungops.sensitivity import transfer
from lungops.sensitivity.analysis import MAX_COMPARED_METHODS, analyse
from lungops.sensitivity.search import search
from lungops.settings.sensitivity import SensitivitySettings

DEFAULT = SensitivitySettings()


def test_cross_fitting_removes_the_optimism_of_selection():
    selected, cross_fitted = [], []
    for seed in range(15):
        study = generated_study(seed, 200, "none", n_methods=6)
        selected.append(transfer.effect(study, search(study, DEFAULT).best_guess.contains(study.cases))["odds_ratio"])
        cross_fitted.append(transfer.cross_fit(study, DEFAULT)["odds_ratio"])
    assert np.median(selected) > 1.6 and 0.7 < np.median(cross_fitted) < 1.25


def test_table_3_has_scikit_learns_metrics():
    generator, cases = np.random.default_rng(0), generated_study(0, 200).cases
    labels = generator.integers(2, size=200)
    scores = (labels + generator.normal(size=200)).round(1)
    study = study_of(cases.assign(label=labels), ((scores > 0.5) != labels)[:, None])
    table = transfer.performance(replace(study, scores=scores[:, None]), TRUE_REGION, ["m01"]).set_index("quality")
    inside = TRUE_REGION.contains(cases)
    for quality, members in {"HQ": inside, "LQ": ~inside, "ALL": inside | True}.items():
        truth, called = labels[members], scores[members] > 0.5
        expected = {
            "sensitivity": metrics.recall_score(truth, called),
            "specificity": metrics.recall_score(truth, called, pos_label=0),
            "accuracy": metrics.accuracy_score(truth, called),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
            "f1": metrics.f1_score(truth, called),
            "auc": metrics.roc_auc_score(truth, scores[members]),
        }
        for name, value in expected.items():
            assert table.loc[quality, name] == pytest.approx(value, abs=1e-5)
            assert table.loc[quality, f"{name}_low"] < value < table.loc[quality, f"{name}_high"]


@pytest.mark.parametrize(("column", "word"), [("label", "classes"), ("site", "sites")])
def test_an_effect_that_belongs_to_a_grouping_is_warned_of(column, word):
    generator = np.random.default_rng(0)
    group = generator.integers(2, size=600)
    inside = generator.random(600) < np.where(group, 0.25, 0.75)
    cases, draws = pd.DataFrame({column: group}), generator.random((600, 4))
    by_group, by_quality = (study_of(cases, draws < 0.1 + 0.3 * bad[:, None]) for bad in (group, ~inside))
    (warning,) = transfer.confounding(by_group, inside, 0.05)
    assert f"merely separate {word}" in warning
    assert transfer.confounding(by_quality, inside, 0.05) == []


def test_methods_are_chosen_on_the_second_split_and_tested_on_the_other_cohort():
    training, second, other = (generated_study(seed, 300, n_methods=8) for seed in (0, 0, 1))
    second.failed[:200, 6] = 0
    other.failed[:250, 3] = 0
    findings = analyse(training, DEFAULT, second_split=second, external={"other": other}).findings
    assert findings["region"] == analyse(training, DEFAULT).findings["region"]
    assert findings["best_methods"][0] == "m07" and len(findings["best_methods"]) == 5
    external = findings["assessments"][2]
    assert (external["cohort"], external["equation_5"]["reference"]) == ("other", "m04")
    assert [row["method"] for row in external["performance"][::3]] == findings["best_methods"]


def test_a_cohort_on_one_side_of_the_region_allows_no_comparison():
    other = generated_study(1, 100)
    other = other.where(~TRUE_REGION.contains(other.cases))
    findings = analyse(generated_study(0, 1000, n_methods=4), DEFAULT, external={"other": other}).findings
    effect = findings["assessments"][1]["effect"]
    assert "odds_ratio" not in effect and "0 patients are inside" in effect["note"]


def test_only_the_most_accurate_of_many_methods_are_compared():
    study = generated_study(0, 100, n_methods=60)
    (assessment,) = analyse(study, DEFAULT, pinned=TRUE_REGION.by_name).findings["assessments"]
    compared = {row["method"] for row in assessment["equation_5"]["methods"]}
    assert compared == set(transfer.by_accuracy(study)[:MAX_COMPARED_METHODS]) and assessment["n_methods"] == 60
