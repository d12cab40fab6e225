import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from lungops.cli import build_app
from lungops.errors import LungopsError
from lungops.stages import runner
from lungops.stages.features import register_sets
from lungops.stages.training import pins, promotion
from tests.stages.training.generated import NOISE, TEXTURE, add_patients, champion, filled, flip, notices, toml, train


def model_id(night, feature_set):
    return night.db.scalar("SELECT model_id FROM models WHERE is_current AND feature_set = :name", name=feature_set)


def decisions(night):
    return night.db.column("SELECT action FROM promotions ORDER BY promotion_id")


@pytest.fixture
def night(make_night):
    night = filled(make_night(toml()), (TEXTURE, NOISE))
    train(night)
    assert champion(night).feature_set == "texture"
    return night


def test_a_worse_challenger_is_declined_once_and_the_champion_goes_on_scoring(make_night):
    night = filled(make_night(toml("options.random-forest.n_estimators = 30", ("random-forest",))))
    train(night)
    first = champion(night).model_id
    night = make_night(toml("options.random-forest.n_estimators = 2", ("random-forest",)), night.home.path)
    train(night)
    add_patients(night, "b", [50])
    train(night)
    assert decisions(night) == ["promoted", "declined"]
    assert (champion(night).model_id, champion(night).is_current) == (first, False)
    assert night.db.column("SELECT model_id FROM champion_predictions WHERE lesion_id = 'b50.0'") == [first]
    assert night.db.scalar("SELECT count(DISTINCT model_id) FROM leaderboard WHERE is_champion") == 1


def test_a_retrained_champion_takes_over_where_the_challenger_is_declined(make_night, monkeypatch):
    night = filled(make_night(toml("options.random-forest.n_estimators = 2", ("random-forest",))))
    train(night)
    monkeypatch.setattr(promotion, "simplest_of_the_best", lambda entrants, *_: entrants[0])  # Volume.
    train(make_night(toml("options.random-forest.n_estimators = 30", ("random-forest",)), night.home.path))
    assert decisions(night) == ["promoted", "promoted"]
    assert (champion(night).feature_set, champion(night).is_current) == ("texture", True)


def test_a_better_challenger_is_promoted(make_night):
    night = filled(make_night(toml()), (NOISE,))
    train(night)
    night.db.execute("DELETE FROM scan; DELETE FROM label")
    train(filled(night, (NOISE, TEXTURE)))
    assert decisions(night) == ["promoted", "promoted"]
    assert champion(night).feature_set == "texture"
    assert "On the same 60 patients" in champion(night).reason


def test_the_champion_is_judged_on_todays_patients_and_not_by_its_old_score(night):
    old = champion(night)
    add_patients(night, "a", range(100, 116))
    flip(night, *(f"a{number}" for number in range(100, 116)))
    train(night)
    defended = night.db.frame(
        """SELECT score, value FROM model_prediction JOIN lesion_labels USING (lesion_id)
        WHERE model_id = :id AND cohort = 'a'""",
        id=old.model_id,
    )
    sick, well = (defended.score[defended.value == label].to_numpy() for label in (1, 0))
    auc = (sick[:, None] > well).mean()
    reason = night.db.scalar("SELECT reason FROM promotions ORDER BY promotion_id DESC")
    assert auc < old.score - 0.1
    assert "same 76 patients" in reason
    assert f"against {auc:.4f} for {old.model_id}" in reason


def test_a_champion_whose_features_are_gone_is_replaced_unless_pinned(night):
    first = pins.pin(night, champion(night).model_id).model_id
    register_sets(night, [NOISE, replace(TEXTURE, description={"generated": "otherwise"})])
    train(night)
    assert champion(night).model_id == first
    assert "scores no new lesions" in notices(night)["sick: champion"]
    pins.unpin(night, "sick")
    train(night)
    assert champion(night).feature_set != "texture"
    with pytest.raises(LungopsError, match="no longer computed in the same way"):
        pins.roll_back(night, "sick")


def test_a_champion_whose_head_is_taken_out_is_replaced(night, make_night):
    train(make_night(toml(heads=()), night.home.path))
    assert champion(night).feature_set == "volume"


def test_a_pin_holds_until_it_is_lifted(night):
    pins.pin(night, model_id(night, "noise"))
    pinned = champion(night).model_id
    flip(night, "a1")
    train(night)
    assert (champion(night).model_id, champion(night).is_pinned) == (pinned, True)
    pins.unpin(night, "sick")
    train(night)
    assert (champion(night).feature_set, champion(night).is_pinned) == ("texture", False)


def test_rolling_back_walks_through_the_champions_and_scores_what_they_missed(night):
    first, second, third = (model_id(night, name) for name in ("texture", "noise", "volume"))
    pins.pin(night, second)
    pins.pin(night, third)
    flip(night, "a1")
    add_patients(night, "c", [1], labelled=False)
    train(night)
    assert [pins.roll_back(night, "sick").model_id for _ in range(2)] == [second, first]
    assert night.db.column("SELECT model_id FROM champion_predictions WHERE cohort = 'c'") == [first]
    with pytest.raises(LungopsError, match="no champion before"):
        pins.roll_back(night, "sick")


def test_the_commands(night, monkeypatch):
    monkeypatch.setattr(runner, "open_warehouse", lambda home: night.db)

    def run(*words):
        result = CliRunner().invoke(build_app(), ["models", *words, "--home", str(night.home.path)])
        return result.output or str(result.exception)

    noise = model_id(night, "noise")
    assert "(noise, logistic), pinned" in run("pin", f" {noise.upper()}")
    assert any(noise in line and "champion, pinned" in line for line in run("list", "sick").splitlines())
    assert len(json.loads(run("show", noise))["patient_ids"]) == 60
    assert "(texture, logistic), pinned" in run("rollback", "sick")
    assert "not pinned." in run("unpin", "sick")
    assert "is not pinned" in run("unpin", "sick")
    assert "Did you mean 'sick'" in run("rollback", "sik")
    assert "no model 'x'" in run("pin", "x")
