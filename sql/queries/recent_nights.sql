-- The last 30 nights: how long each took, how much it did, and where it failed.
SELECT run_id, min(started_at) AS started_at, round(sum(seconds)) AS seconds, sum(n_computed) AS n_computed,
    sum(n_failed) AS n_rejected, string_agg(stage || ': ' || error, '; ') AS errors
FROM stage_runs
GROUP BY run_id
ORDER BY started_at DESC
LIMIT 30;
