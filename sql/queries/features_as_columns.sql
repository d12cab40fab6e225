-- A few radiomics features side by side. `lungops export` writes whole feature tables.
SELECT cohort, patient_id, lesion_id,
    max(value) FILTER (WHERE feature = 'original_shape_Sphericity') AS sphericity,
    max(value) FILTER (WHERE feature = 'original_firstorder_Entropy') AS entropy,
    max(value) FILTER (WHERE feature = 'original_glcm_Contrast') AS contrast
FROM radiomics
WHERE feature_set = 'radiomics-3d'
    AND feature IN ('original_shape_Sphericity', 'original_firstorder_Entropy', 'original_glcm_Contrast')
GROUP BY cohort, patient_id, lesion_id
ORDER BY cohort, patient_id;
