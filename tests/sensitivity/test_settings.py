from pathlib import Path

import pytest

from lungops.embeddings.catalog import BACKBONES
from lungops.errors import LungopsError
from lungops.settings.file import read_settings
from lungops.settings.sensitivity import SensitivitySettings
from tests.sensitivity.warehouse import SETTINGS


def test_the_example_has_the_papers_28_predictors():
    settings = read_settings(Path(__file__).parents[2] / "examples" / "acquisition.toml")
    expected = {f"{backbone}:{representation}:slices" for backbone in BACKBONES for representation in ("box", "glcm3d")}
    assert set(settings.features.use) == expected and len(expected) == 28
    assert (settings.heads.use, settings.training.folds, settings.training.assessment) == (("slice-linear",), 10, True)


def test_own_thresholds_survive_the_adaptive_grid():
    settings = SensitivitySettings(grid="adaptive", define={"pitch": {"thresholds": [1, 2]}})
    assert (settings.parameter("pitch").thresholds, settings.parameter("tube_current_ma").thresholds) == ((1, 2), ())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('parameters = ["slice_thickness"]', "Did you mean 'slice_thickness_mm'"),
        ("define.n_slices.scale = 10", "say which way is better"),
        ("pin.stage = { pich = 1 }", "Did you mean 'pitch'"),
        ('pin.stage = "strict"', 'sensitivity.pin.stage: a pin is "paper" or limits'),
        ("pin.stage = {}", 'a pin is "paper" or limits'),
        ("pin.stage = { pitch = nan }", 'a pin is "paper" or limits'),
    ],
)
def test_mistakes_are_named(tmp_path, line, message):
    (tmp_path / "lungops.toml").write_text(f"{SETTINGS}[sensitivity]\n{line}")
    with pytest.raises(LungopsError, match=message):
        read_settings(tmp_path / "lungops.toml")
