"""A whole night on the LUNA nodules."""

from lungops.stages.runner import run_stages


def test_malignancy_is_predicted_as_well_as_the_reference(make_night, real_data):
    night = make_night(f"""
        [cohorts.luna]
        manifest = "{real_data}/luna-nodules/nodules.csv"
        [tasks.malignancy]
        column = "diagnosis"
        positive = ["Malign"]
        negative = ["Benign"]
        train = "luna"
        [heads]
        use = ["logistic"]
    """)
    assert {row.status for row in run_stages(night)} == {"done"}
    scores = night.db.rows("SELECT feature_set, n, score FROM leaderboard WHERE metric = 'auc' ORDER BY 1")
    assert [(row.feature_set, row.n) for row in scores] == [("radiomics-3d", 795), ("volume", 795)]
    assert all(0.90 < row.score < 0.945 for row in scores)
    assert night.db.scalar("SELECT count(*) FROM scan_flags") == 795
