"""Whole nights on a small generated cohort: each does only what is missing. The tests are successive nights."""

import dataclasses

import numpy as np
import pydicom
import pytest

from lungops.errors import LungopsError
from lungops.stages.runner import run_stages
from tests.homes import SMALL_SETTINGS, write_small_home


@dataclasses.dataclass
class Lab:
    folder: object
    make_night: object
    patients: list

    def night(self):
        """Run a night and return each stage's number of computed items."""
        return {row.stage: row.n_computed for row in run_stages(self.make_night(SMALL_SETTINGS, self.folder))}

    def rows(self, query):
        return self.make_night(SMALL_SETTINGS, self.folder).db.rows(query)


@pytest.fixture(scope="module")
def lab(make_shared_night, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    lab = Lab(folder, make_shared_night, write_small_home(folder))
    first = lab.night()
    assert first["extract"] == 44 and first["train"] > 0 and first["flag"] == 45
    return lab


def test_a_quiet_night_computes_nothing(lab):
    assert set(lab.night().values()) == {0}


def test_a_changed_label_retrains_and_extracts_nothing(lab):
    table, model = lab.patients[0].table, "SELECT model_id FROM leaderboard WHERE feature_set = 'radiomics-3d'"
    before = lab.rows(model)[0]
    table.write_text(table.read_text().replace("benign", "malignant", 1))
    computed = lab.night()
    assert computed["ingest"] == computed["extract"] == 0
    assert computed["train"] > 0
    assert lab.rows(model)[0] != before


def test_a_changed_mask_redoes_one_lesion(lab):
    patient = lab.patients[1]
    volumes = "SELECT patient_id, value FROM radiomics WHERE feature = 'original_shape_VoxelVolume'"
    before = dict(lab.rows(volumes))
    path = patient.folder / patient.site / patient.id / "rtstruct.dcm"
    structures = pydicom.dcmread(path)
    for contour in structures.ROIContourSequence[0].ContourSequence:
        points = np.reshape(contour.ContourData, (-1, 3))
        contour.ContourData = (points + (points - points.mean(axis=0)) * 0.3).round(3).ravel().tolist()
    structures.save_as(path)
    computed = lab.night()
    assert computed["ingest"] == computed["extract"] == 1
    assert [key for key, value in lab.rows(volumes) if value != before[key]] == [patient.id]


def test_a_closed_gate_keeps_the_champion_and_turns_the_night_red(lab):
    table, champion = lab.patients[0].table, lab.rows("SELECT model_id FROM champions")
    sound = table.read_text()
    table.write_text(sound.replace("benign", "malignant"))
    with pytest.raises(LungopsError, match="malignancy: "):
        lab.night()
    assert lab.rows("SELECT model_id FROM champions") == champion != []
    table.write_text(sound)
    assert lab.night()["train"] == 0
