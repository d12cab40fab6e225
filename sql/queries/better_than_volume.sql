-- Does a model beat tumour volume alone on the same patients? It does where the whole interval is above zero.
SELECT task, cohort, feature_set, head, score AS auc, volume_difference, volume_difference_low, volume_difference_high
FROM leaderboard
WHERE metric = 'auc' AND NOT is_baseline
ORDER BY task, cohort, volume_difference DESC;
