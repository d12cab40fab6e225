CREATE TABLE lungops.download (
    cohort text NOT NULL,
    series_uid text NOT NULL,
    patient_id text,
    modality text,
    status text NOT NULL CHECK (status IN ('ready', 'failed', 'skipped')),
    reason text,
    service text,
    n_files integer,
    size_bytes bigint,
    licence text,
    PRIMARY KEY (cohort, series_uid)
);

CREATE VIEW downloads AS
SELECT cohort, series_uid, patient_id, modality, status, reason, service, n_files, size_bytes, licence
FROM lungops.download;

CALL lungops.describe('downloads', 'One row for each listed series of a downloaded cohort''s chosen patients.',
    'cohort', 'The cohort.',
    'series_uid', 'Series Instance UID.',
    'patient_id', 'The patient, as listed.',
    'modality', 'CT, RTSTRUCT, SEG and so on.',
    'status', 'ready (whole and verified), failed (tried again each night) or skipped (the cohort would not use it).',
    'reason', 'Why it is not ready.',
    'service', 'idc or nbia: which delivered it.',
    'n_files', 'DICOM files on disk, else as listed.',
    'size_bytes', 'Their size.',
    'licence', 'The licence that the listing gives.');

CREATE VIEW table_rows AS
SELECT r.cohort, r.path, r.row_number, r.patient_id,
    CASE WHEN r.problem IS NOT NULL THEN 'rejected' WHEN s.patient_id IS NULL THEN 'unmatched' ELSE 'ready' END AS status,
    coalesce(r.problem, CASE WHEN s.patient_id IS NULL THEN 'No scan has this patient id.' END) AS reason
FROM lungops.table_row r
LEFT JOIN (SELECT DISTINCT cohort, patient_id FROM lungops.scan) s USING (cohort, patient_id);

CALL lungops.describe('table_rows', 'One row for each row of a clinical table or manifest.',
    'cohort', 'The cohort.',
    'path', 'The table''s file name.',
    'row_number', 'The line or row that an editor shows; NULL if the table as a whole cannot be read.',
    'patient_id', 'The row''s patient, with the cohort''s id_prefix.',
    'status', 'ready, unmatched (its patient has no scan) or rejected. Faults of single cells are in the view clinical.',
    'reason', 'Why it is not ready.');

CREATE VIEW patients AS
SELECT cohort, patient_id,
    count(*) FILTER (WHERE kind = 'scan' AND status = 'ready')::integer AS n_scans,
    count(*) FILTER (WHERE kind = 'lesion' AND status = 'ready')::integer AS n_lesions,
    count(*) FILTER (WHERE kind = 'row')::integer AS n_table_rows
FROM (
    SELECT cohort, patient_id, 'scan' AS kind, status FROM lungops.scan
    UNION ALL SELECT cohort, patient_id, 'lesion', status FROM lungops.lesion
    UNION ALL SELECT cohort, patient_id, 'row', NULL FROM lungops.table_row
    UNION ALL SELECT DISTINCT cohort, patient_id, 'file', NULL FROM lungops.file
    UNION ALL SELECT cohort, patient_id, 'series', NULL FROM lungops.download
) mention
WHERE patient_id IS NOT NULL
GROUP BY cohort, patient_id;

CALL lungops.describe('patients', 'Everyone whom a file, a table or a download mentions.',
    'cohort', 'The cohort. One id in two cohorts is taken for two people.',
    'patient_id', 'The patient.',
    'n_scans', 'Ready scans.',
    'n_lesions', 'Ready lesions.',
    'n_table_rows', 'Rows of the clinical table and the manifest.');

CREATE VIEW patient_gaps AS
WITH lost AS (
    SELECT DISTINCT ON (cohort, patient_id, missing) cohort, patient_id, missing, reason
    FROM (
        SELECT cohort, patient_id, 'scan' AS missing, 1 AS place, reason FROM lungops.scan WHERE status <> 'ready'
        UNION ALL
        SELECT cohort, patient_id, 'scan', 2, reason FROM lungops.file WHERE status <> 'ready' AND kind IN ('ct', 'image')
        UNION ALL
        SELECT cohort, patient_id, 'scan', 3, reason FROM lungops.download WHERE status <> 'ready' AND modality = 'CT'
        UNION ALL
        SELECT cohort, patient_id, 'mask', 1, reason FROM lungops.lesion WHERE status <> 'ready'
        UNION ALL
        SELECT cohort, patient_id, 'mask', 2, reason FROM lungops.file
        WHERE status <> 'ready' AND kind NOT IN ('ct', 'image', 'report')
        UNION ALL
        SELECT cohort, patient_id, 'mask', 3, reason FROM lungops.download WHERE status = 'failed' AND modality <> 'CT'
    ) loss
    ORDER BY cohort, patient_id, missing, place, reason
),
-- Ids are joined exactly, so `007` and `7` are two patients with a gap each. Say so where that is the likely cause.
spelled AS (
    SELECT *, regexp_replace(lower(patient_id), '(?<![0-9])0+(?=[0-9])|[^[:alnum:]]', '', 'g') AS loose_id FROM patients
),
patient AS (
    SELECT *, nullif(min(patient_id) OVER alike, patient_id) AS first_alike,
        nullif(max(patient_id) OVER alike, patient_id) AS last_alike
    FROM spelled WINDOW alike AS (PARTITION BY cohort, loose_id)
)
SELECT p.cohort, p.patient_id, gap.missing, NULL::text AS task,
    coalesce(lost.reason, gap.reason) || CASE WHEN gap.missing = 'mask' THEN '' ELSE
        coalesce(' The cohort also has the id ''' || coalesce(first_alike, last_alike) || '''.', '') END AS reason
FROM patient p
CROSS JOIN LATERAL (
    VALUES ('scan', n_scans = 0, 'No CT has this patient id.'),
        ('mask', n_scans > 0 AND n_lesions = 0, 'No outline was found.'),
        ('table row', n_table_rows = 0 AND p.cohort IN (SELECT cohort FROM lungops.table_row),
            'No table row has this patient id.')
) gap(missing, is_missing, reason)
LEFT JOIN lost USING (cohort, patient_id, missing)
WHERE gap.is_missing
UNION ALL
SELECT cohort, patient_id, 'label', task, min(reason)
FROM lungops.label GROUP BY cohort, patient_id, task HAVING count(value) = 0;

CALL lungops.describe('patient_gaps', 'What keeps a patient out of a study: one row for each thing that is missing.',
    'cohort', 'The cohort.',
    'patient_id', 'The patient.',
    'missing', 'scan, mask (on a ready scan), table row (where the cohort has a table) or label.',
    'task', 'The task whose label is missing.',
    'reason', 'The cause; the first of them, if there are several.');

-- Every item at each step that it reaches. An item without a reason goes on.
CREATE VIEW lungops.flow_item AS
WITH labelled AS (
    SELECT l.cohort, l.patient_id, l.lesion_id, t.task,
        CASE WHEN b.value IS NULL THEN coalesce(b.reason, 'It has no label.') END AS reason
    FROM lungops.lesion l
    JOIN (SELECT DISTINCT cohort, task FROM lungops.label) t USING (cohort)
    LEFT JOIN lungops.label b ON (b.cohort, b.patient_id, b.task) = (l.cohort, l.patient_id, t.task)
        AND coalesce(b.lesion_id = l.lesion_id, true)
    WHERE l.status = 'ready'
),
copied AS (
    SELECT s.cohort, s.patient_id, min(d.other_cohort) AS other_cohort
    FROM duplicate_scans d JOIN lungops.scan s USING (scan_id)
    WHERE d.cohort <> d.other_cohort GROUP BY s.cohort, s.patient_id
)
SELECT cohort, 1 AS step_number, 'series downloaded' AS step, NULL::text AS task, series_uid AS item, patient_id, reason
FROM lungops.download
UNION ALL
SELECT cohort, 2, 'files read', NULL, path, patient_id, CASE WHEN status <> 'ready' THEN coalesce(reason, status) END
FROM lungops.file
UNION ALL
SELECT cohort, 3, 'scans built', NULL, scan_id, patient_id, CASE WHEN status <> 'ready' THEN coalesce(reason, status) END
FROM lungops.scan
UNION ALL
SELECT cohort, 4, 'scans outlined', NULL, scan_id, patient_id,
    CASE WHEN l.scan_id IS NULL THEN 'No outline refers to it.' END
FROM lungops.scan s LEFT JOIN (SELECT DISTINCT scan_id FROM lungops.lesion) l USING (scan_id)
WHERE s.status = 'ready'
UNION ALL
SELECT cohort, 5, 'lesions built', NULL, lesion_id, patient_id,
    CASE WHEN status <> 'ready' THEN coalesce(reason, status) END
FROM lungops.lesion
UNION ALL
SELECT cohort, 6, 'lesions labelled', task, lesion_id, patient_id, reason FROM labelled
UNION ALL
SELECT l.cohort, 7, 'lesions used', l.task, l.lesion_id, l.patient_id,
    CASE WHEN used.lesion_id IS NULL THEN coalesce(
        'Validation stopped the task: ' || gate.reason,
        CASE WHEN trained.task IS NULL THEN 'The task has not been trained yet.' END,
        failed.reason,
        'The patient also has this scan or another in ' || copied.other_cohort || '.',
        'The last training did not use it.'
    ) END
FROM labelled l
LEFT JOIN lungops.scored_label used USING (task, lesion_id)
LEFT JOIN lungops.trained_task trained USING (task)
LEFT JOIN (SELECT task, reason FROM gates WHERE NOT is_open) gate USING (task)
LEFT JOIN (SELECT lesion_id, min(reason) AS reason FROM feature_rejections GROUP BY lesion_id) failed USING (lesion_id)
LEFT JOIN copied USING (cohort, patient_id)
WHERE l.reason IS NULL;

CREATE VIEW cohort_flow AS
SELECT cohort, step_number, step, task, count(*)::integer AS n_found, count(reason)::integer AS n_lost,
    (count(*) - count(reason))::integer AS n_kept,
    count(DISTINCT patient_id) FILTER (WHERE reason IS NULL)::integer AS n_patients,
    mode() WITHIN GROUP (ORDER BY reason) AS main_reason
FROM lungops.flow_item
GROUP BY cohort, step_number, step, task
ORDER BY cohort, task NULLS FIRST, step_number;

CALL lungops.describe('cohort_flow', 'From files found to lesions used, as in a paper''s flow diagram.',
    'cohort', 'The cohort.',
    'step_number', 'The order of the steps.',
    'step', 'series downloaded, files read, scans built, scans outlined, lesions built, lesions labelled or lesions used.',
    'task', 'The task, for the last two steps.',
    'n_found', 'Series, files, scans or lesions that reached the step.',
    'n_lost', 'Those that went no further. The view cohort_losses lists them.',
    'n_kept', 'Those that went on.',
    'n_patients', 'Patients of those that went on.',
    'main_reason', 'The most frequent reason for a loss.');

CREATE VIEW cohort_losses AS
SELECT cohort, step_number, step, task, item, patient_id, reason FROM lungops.flow_item WHERE reason IS NOT NULL;

CALL lungops.describe('cohort_losses', 'Each loss of the view cohort_flow, with its reason.',
    'cohort', 'The cohort.',
    'step_number', 'The order of the steps.',
    'step', 'The step that the item did not pass.',
    'task', 'The task, for the last two steps.',
    'item', 'The series UID, path, scan_id or lesion_id.',
    'patient_id', 'Its patient, if known.',
    'reason', 'The cause.');

CREATE VIEW cohort_overlaps AS
SELECT d.cohort, d.other_cohort, count(DISTINCT d.scan_id)::integer AS n_scans,
    count(DISTINCT s.patient_id)::integer AS n_patients
FROM duplicate_scans d JOIN lungops.scan s USING (scan_id)
WHERE d.cohort <> d.other_cohort
GROUP BY d.cohort, d.other_cohort;

CALL lungops.describe('cohort_overlaps', 'Pairs of cohorts that share scans, in both orders. duplicate_scans has the scans.',
    'cohort', 'One cohort.',
    'other_cohort', 'The other.',
    'n_scans', 'Scans of the first that are also in the other.',
    'n_patients', 'Patients of the first whom those scans belong to.');
