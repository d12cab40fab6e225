CREATE VIEW rejections AS
SELECT cohort, 'file' AS kind, path AS item, patient_id, reason FROM lungops.file WHERE status = 'rejected'
UNION ALL
SELECT cohort, 'scan', coalesce(path, scan_id), patient_id, reason FROM lungops.scan WHERE status = 'rejected'
UNION ALL
SELECT cohort, 'lesion', concat_ws(' ', patient_id, coalesce(name, lesion_id)), patient_id, reason
FROM lungops.lesion WHERE status = 'rejected'
UNION ALL
SELECT cohort, 'label', concat_ws(' ', patient_id, task), patient_id, reason FROM lungops.label WHERE outcome = 'invalid'
UNION ALL
SELECT cohort, 'features', concat_ws(' ', patient_id, feature_set), patient_id, reason FROM feature_rejections;

CALL lungops.describe('rejections', 'Everything that is currently rejected, in one list.',
    'cohort', 'The cohort.',
    'kind', 'file, scan, lesion, label or features.',
    'item', 'What was rejected: a path, or a patient with a lesion, task or feature set.',
    'patient_id', 'The patient, where known.',
    'reason', 'The cause and the mend.');
