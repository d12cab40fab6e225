CREATE TABLE lungops.clinical_value (
    cohort text NOT NULL,
    patient_id text NOT NULL,
    lesion_id text,
    name text NOT NULL,
    value text
);

CREATE TABLE lungops.label (
    cohort text NOT NULL,
    patient_id text NOT NULL,
    lesion_id text,
    task text NOT NULL,
    value double precision,
    source_value text,
    outcome text NOT NULL DEFAULT 'labelled' CHECK (outcome IN ('labelled', 'missing', 'excluded', 'censored', 'invalid')),
    reason text,
    time_days double precision,
    event boolean
);

CREATE VIEW clinical AS SELECT * FROM lungops.clinical_value;
CREATE VIEW label_outcomes AS SELECT * FROM lungops.label;
CREATE VIEW labels AS SELECT cohort, patient_id, lesion_id, task, value FROM lungops.label WHERE value IS NOT NULL;

CREATE VIEW lesion_labels AS
SELECT l.lesion_id, l.scan_id, l.cohort, l.patient_id, b.task, b.value, b.time_days, b.event
FROM lungops.lesion l
JOIN lungops.label b ON (b.cohort, b.patient_id) = (l.cohort, l.patient_id) AND coalesce(b.lesion_id = l.lesion_id, true)
WHERE l.status = 'ready' AND b.outcome <> 'invalid' AND (b.value IS NOT NULL OR b.time_days IS NOT NULL);
