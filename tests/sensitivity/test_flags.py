import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.sensitivity_studies import TRUE_REGION, generated_study, study_of
from lungops.sensitivity.flags import FlagRule

NAN = np.nan


def rule_of(study, region=TRUE_REGION):
    return FlagRule.learn(study, list(TRUE_REGION.limits), region, is_pinned=False, summary="nothing was found")


def flag(rule, *values):
    return rule.flag(pd.DataFrame([values], columns=list(TRUE_REGION.by_name))).iloc[0]


@pytest.mark.parametrize(
    ("values", "verdict", "distance"),
    [
        ((300, 1, 1), "inside", -0.25),
        ((200, 1, 1), "inside", 0),
        ((250, 1, 2.5), "outside", 1.25),
        ((200, 1.5, 1.2500001), "inside", 0),
        ((199, 1, 1), "outside", 0.01),
        ((NAN, NAN, 2.5), "outside", 1.25),
        ((300, NAN, 1), "unknown", NAN),
        ((NAN, NAN, NAN), "unknown", NAN),
    ],
)
def test_verdicts_and_distances(values, verdict, distance):
    result = flag(rule_of(generated_study(0, 200)), *values)
    assert result["verdict"] == verdict and result["distance"] == pytest.approx(distance, nan_ok=True)


def test_the_reason_names_every_broken_limit():
    reason = flag(rule_of(generated_study(0, 200)), 80, 1, 5)["reason"]
    assert reason == "tube current 80 mA is below 200; slice thickness 5 mm is above 1.25"


def test_a_value_worse_than_any_in_training_is_never_inside_and_has_no_expected_failure():
    study = generated_study(0, 200)
    study = study.where((study.cases["pitch"] <= 1).to_numpy())
    for region, verdict in ((TRUE_REGION, "unknown"), (None, "no_region")):
        result = flag(rule_of(study, region), 300, 1.2, 1)
        assert result["verdict"] == verdict and np.isnan(result["expected_failure"])
        assert result["reason"].endswith("pitch 1.2 is above 1, the worst seen in training")


@pytest.mark.parametrize("effect", ["step", "gradual"])
def test_expected_failure_is_what_fresh_cases_show(effect):
    fresh = generated_study(1, 8000, effect)
    flags = rule_of(generated_study(0, 4000, effect)).flag(fresh.cases).assign(seen=fresh.shares)
    means = flags.groupby(pd.cut(flags["distance"], [-9, 0, 1, 9]))[["expected_failure", "seen"]].mean()
    assert list(means["expected_failure"]) == pytest.approx(list(means["seen"]), abs=0.025)


def test_the_interval_covers_the_true_failure_share():
    fresh = generated_study(999, 40000, n_methods=1, sd_method=0)
    truth = fresh.shares[TRUE_REGION.contains(fresh.cases)].mean()
    flags = [flag(rule_of(generated_study(seed, 200, sd_method=0)), 300, 1, 1) for seed in range(60)]
    assert np.mean([f["expected_failure_low"] < truth < f["expected_failure_high"] for f in flags]) >= 0.88


def test_no_failures_inside_is_not_taken_for_certainty():
    study = generated_study(0, 100)
    inside = TRUE_REGION.contains(study.cases)
    result = flag(rule_of(study_of(study.cases, study.failed * ~inside[:, None])), 300, 1, 1)
    assert 0 < result["expected_failure"] < 0.02 and result["expected_failure_high"] > 2 / inside.sum()


def test_a_side_that_training_never_saw_has_no_expected_failure():
    study = generated_study(0, 200)
    result = flag(rule_of(study.where(TRUE_REGION.contains(study.cases))), 80, 1, 1)
    assert result["verdict"] == "outside" and np.isnan(result["expected_failure"])


def test_a_stored_rule_is_the_same_rule():
    rule = rule_of(generated_study(0, 200))
    assert FlagRule.from_json(json.loads(json.dumps(rule.to_json()))) == rule
