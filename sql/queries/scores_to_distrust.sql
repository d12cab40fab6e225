-- The champion's scores on scans outside the acquisition region, the farthest first.
SELECT task, f.cohort, f.patient_id, p.lesion_id, p.score, f.distance, f.expected_failure, f.reason
FROM scan_flags f
JOIN champion_predictions p USING (task, scan_id)
WHERE f.verdict = 'outside'
ORDER BY f.distance DESC, task, f.patient_id;
