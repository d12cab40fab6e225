"""Shifts against the training cohorts: in labels and acquisition at validation, and in features after extraction."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lungops.digests import digest
from lungops.quality.shift_suites import Measurement, Sample, measure, shift_suite
from lungops.settings.quality import PLAUSIBLE_RANGES
from lungops.stages import suites
from lungops.stages.comparisons import Comparison, plan_comparisons
from lungops.stages.features import load_features
from lungops.stages.night import Night

# Each value is a number or a category. Acquisition values keep three digits, or 2.9999998 mm would differ from 3 mm.
OBSERVATIONS = f"""
SELECT * FROM (
    SELECT cohort, patient_id, scan_id, 'acquisition' AS kind, v.*
    FROM scan, LATERAL (VALUES
        {", ".join(f"('{name}', to_char({name}, '9.99EEEE')::float8, NULL)" for name in PLAUSIBLE_RANGES)},
        ('kernel', NULL, upper(kernel)), ('manufacturer', NULL, upper(manufacturer))
    ) v (variable, number, category)
    WHERE status = 'ready'
    UNION ALL
    SELECT cohort, patient_id, scan_id, 'lesion', v.*, NULL
    FROM lesion, LATERAL (VALUES ('volume_mm3', volume_mm3), ('mean_hu', mean_hu)) v
    WHERE status = 'ready'
    UNION ALL
    SELECT b.cohort, b.patient_id, l.scan_id, 'label', task,
        CASE WHEN task = ANY(:regressions) THEN value END, CASE WHEN task <> ALL(:regressions) THEN value::text END
    FROM label b LEFT JOIN lesion l USING (lesion_id)
    UNION ALL
    SELECT c.cohort, c.patient_id, l.scan_id, 'clinical', c.name,
        CASE WHEN c.name = 'age' THEN value::float8 END, CASE WHEN c.name <> 'age' THEN lower(value) END
    FROM clinical_value c LEFT JOIN lesion l USING (lesion_id)
    WHERE c.name IN ('age', 'sex', 'histology', 't_stage', 'n_stage', 'm_stage')
) observation
WHERE number IS NOT NULL OR category IS NOT NULL"""

FEATURE_INPUTS = """SELECT cohort, patient_id, lesion_id, feature_set, recipe, input_digest FROM current_feature
WHERE reason IS NULL"""


def refresh(night: Night) -> None:
    """Compare labels, lesions and acquisition values wherever either side has changed."""
    regressions = [task.name for task in night.settings.tasks.values() if task.kind == "regression"]
    shifts = _Family(night, "shifts", _fingerprints(night, OBSERVATIONS, regressions=regressions))
    night.count(reused=len(shifts.digests) - len(shifts.pending))
    if not shifts.pending:
        return
    variables = defaultdict(list)
    for row in night.db.rows(f"{OBSERVATIONS} ORDER BY patient_id, number, category", regressions=regressions):
        variables[row.kind, row.variable].append(row)
    for (kind, variable), rows in sorted(variables.items()):
        shifts.compare(
            kind, variable, rows, np.array([row.number if row.category is None else row.category for row in rows])
        )
    shifts.judge()
    night.count(computed=len(shifts.pending))


def refresh_features(night: Night) -> None:
    """Compare each feature set wherever either side has changed. One set is in memory at a time."""
    shifts = _Family(night, "feature_shifts", _fingerprints(night, FEATURE_INPUTS), suffix=", features")
    if shifts.pending:
        lesions = {
            row.lesion_id: row for row in night.db.rows("SELECT lesion_id, cohort, patient_id, scan_id FROM lesion")
        }
        for name in night.db.column("SELECT feature_set FROM feature_set ORDER BY feature_set"):
            table = load_features(night, name)
            shifts.compare("features", name, [lesions[key] for key in table.lesion_ids], table.values, table.names)
        shifts.judge()
    suites.publish_data_docs(night)


def _fingerprints(night: Night, query: str, **values: Any) -> dict[str, str]:
    """Return, by cohort, a value that changes with any of the query's rows. The rows stay in Postgres."""
    summed = f"SELECT cohort, sum(hashtextextended(r::text, 0))::text FROM ({query}) r GROUP BY cohort"
    return dict(night.db.rows(summed, **values))


class _Family:
    """The outdated comparisons of one family of suites, while their variables are measured one by one."""

    def __init__(self, night: Night, family: str, fingerprints: dict[str, str], suffix: str = "") -> None:
        self.night, self.family, self.quality = night, family, night.settings.quality
        comparisons = {
            comparison.title + suffix: comparison
            for comparison in plan_comparisons(night)
            if comparison.cohort in fingerprints and comparison.reference in fingerprints
        }
        limits = (suites.VERSION, self.quality.shift_threshold, self.quality.min_shift_patients)
        self.digests = {
            title: digest(limits, fingerprints[c.cohort], fingerprints[c.reference], c.run_id, sorted(c.scan_ids))
            for title, c in comparisons.items()
        }
        self.pending = {title: comparisons[title] for title in suites.outdated(night, family, self.digests)}
        self.measurements: dict[str, list[Measurement]] = defaultdict(list)

    def compare(
        self, kind: str, variable: str, rows: Sequence[Any], values: np.ndarray, features: Sequence[str] = ()
    ) -> None:
        """Measure a variable in each comparison whose reference has it."""
        for title, comparison in self.pending.items():
            reference, sample = (
                Sample([rows[i].patient_id for i in side], values[side]) for side in comparison.split(rows)
            )
            if reference.patients:
                measured = measure(kind, variable, reference, sample, self.quality.min_shift_patients, features)
                self.measurements[title].append(measured)

    def judge(self) -> None:
        for title, comparison in self.pending.items():
            self._judge(title, comparison, self.measurements[title])

    def _judge(self, title: str, comparison: Comparison, measurements: list[Measurement]) -> None:
        threshold = self.quality.shift_threshold
        validation = suites.run_suite(shift_suite(title, measurements, threshold))
        failed = [finding.check.name for finding in validation.findings if not finding.passed]
        if failed and comparison.run_id == self.night.run_id:
            self.night.notice(title, f"Shifted: {', '.join(failed)}. The view `shifts` has the values.")
        radiomics = self.night.db.column("SELECT feature_set FROM feature_set WHERE kind = 'radiomics'")
        suites.save(
            self.night,
            self.family,
            title,
            self.digests[title],
            validation.html,
            shift=[_shift_row(comparison, m, m.verdict(m.name not in failed, threshold)) for m in measurements],
            feature_shift=[
                {"feature_set": m.variable, "feature": name, "effect_size": effect.size, "noise": effect.noise}
                for m in measurements
                if m.variable in radiomics
                for name, effect in m.features.items()
            ],
        )


def _shift_row(comparison: Comparison, measurement: Measurement, verdict: str) -> dict[str, Any]:
    return {
        "cohort": comparison.cohort,
        "reference_cohort": comparison.reference,
        "scope": comparison.scope,
        "run_id": comparison.run_id,
        "kind": measurement.kind,
        "variable": measurement.variable,
        "effect_size": measurement.effect and measurement.effect.size,
        "noise": measurement.effect and measurement.effect.noise,
        "verdict": verdict,
        "n_patients": measurement.n_patients,
        "n_reference_patients": measurement.n_reference_patients,
        "detail": measurement.detail,
    }
