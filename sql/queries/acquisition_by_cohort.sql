-- Each cohort's usual scanner settings, and how many scans lack them.
SELECT cohort, count(*) AS n_scans,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY tube_current_ma) AS median_tube_current_ma,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY slice_thickness_mm) AS median_slice_thickness_mm,
    count(*) - count(tube_current_ma) AS n_without_current,
    count(*) - count(pitch) AS n_without_pitch
FROM scans
WHERE status = 'ready'
GROUP BY cohort
ORDER BY cohort;
