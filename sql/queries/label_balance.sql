-- Labelled lesions for each task and cohort. For a classification task the mean is the share of label 1.
SELECT task, cohort, count(value) AS n_lesions, count(DISTINCT patient_id) AS n_patients, avg(value) AS mean
FROM lesion_labels
WHERE value IS NOT NULL
GROUP BY task, cohort
ORDER BY task, cohort;
