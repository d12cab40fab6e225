-- What each configuration loses on each external cohort.
SELECT task, i.feature_set, i.head, e.cohort, i.score AS out_of_fold, e.score AS external, i.score - e.score AS loss
FROM leaderboard i
JOIN leaderboard e USING (task, model_id, metric)
WHERE metric = 'auc' AND i.is_out_of_fold AND NOT e.is_out_of_fold
ORDER BY task, out_of_fold DESC;
