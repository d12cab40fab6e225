import shutil

import pytest

from lungops.bundled import bundled_folder
from lungops.errors import LungopsError
from lungops.warehouse.database import Database
from lungops.warehouse.migrate import migrate

PUBLIC_NAMES = {
    "files": "cohort path status reason",
    "scans": "scan_id cohort patient_id series_uid status reason n_slices slice_spacing_mm slice_thickness_mm "
    "tube_current_ma pitch kvp kernel manufacturer",
    "lesions": "lesion_id scan_id cohort patient_id name status reason volume_mm3 mean_hu "
    "centroid_x_mm centroid_y_mm centroid_z_mm",
    "labels": "cohort patient_id lesion_id task value",
    "radiomics": "lesion_id feature_set feature value",
    "embeddings": "lesion_id feature_set vector",
    "checks": "cohort check_name passed is_blocking detail",
    "shifts": "cohort reference_cohort variable effect_size verdict",
    "leaderboard": "task feature_set head cohort n metric score ci_low ci_high is_champion",
    "predictions": "task feature_set head lesion_id score is_out_of_fold",
    "quality_regions": "task pareto_layer is_selected min_tube_current_ma max_pitch max_slice_thickness_mm "
    "odds_ratio p_adjusted",
    "scan_flags": "scan_id cohort patient_id task verdict distance reason",
    "stage_runs": "run_id stage started_at seconds n_computed n_reused n_failed",
}


@pytest.fixture
def db(new_database):
    return Database.at(new_database())


def test_the_promised_views_have_their_columns(db):
    columns = set(map(tuple, db.rows("SELECT view_name, column_name FROM dictionary")))
    assert {(view, column) for view, names in PUBLIC_NAMES.items() for column in names.split()} <= columns


def test_every_view_and_column_is_described(db):
    assert db.rows("SELECT view_name, column_name FROM dictionary WHERE view_comment || column_comment IS NULL") == []


def test_a_newer_schema_is_refused(db):
    db.insert("migration", [{"name": "9999_future"}])
    with pytest.raises(LungopsError, match=r"newer lungops .*9999_future"):
        migrate(db)


def test_migrations_apply_all_or_none(db, tmp_path):
    folder = shutil.copytree(bundled_folder("sql") / "migrations", tmp_path / "migrations")
    (folder / "9998_good.sql").write_text("CREATE TABLE lungops.added ()")
    (folder / "9999_bad.sql").write_text("SELECT 1 / 0")
    with pytest.raises(Exception, match="division by zero"):
        migrate(db, folder)
    assert db.scalar("SELECT to_regclass('added')") is None
    (folder / "9999_bad.sql").unlink()
    assert migrate(db, folder) == ["9998_good"]
    assert migrate(db, folder) == []
