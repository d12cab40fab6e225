-- What was rejected, the most common reasons first.
SELECT cohort, kind, reason, count(*) AS n
FROM rejections
GROUP BY cohort, kind, reason
ORDER BY n DESC, cohort, kind
LIMIT 50;
