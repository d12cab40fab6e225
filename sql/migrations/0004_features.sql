-- A recipe is everything but the lesion that decides a feature vector.
CREATE TABLE lungops.feature_recipe (
    recipe text PRIMARY KEY,
    description jsonb NOT NULL,
    feature_names text[]
);

-- The feature sets that lungops.toml names now.
CREATE TABLE lungops.feature_set (
    feature_set text PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('radiomics', 'embedding')),
    recipe text NOT NULL REFERENCES lungops.feature_recipe,
    extractor text NOT NULL,
    region text NOT NULL DEFAULT 'tumor',
    patch_pooling text,
    slice_pooling text
);

CREATE TABLE lungops.feature_result (
    recipe text NOT NULL REFERENCES lungops.feature_recipe,
    input_digest text NOT NULL,
    vector double precision[],
    reason text,
    PRIMARY KEY (recipe, input_digest),
    CHECK ((vector IS NULL) <> (reason IS NULL))
);
-- Measurements do not compress, and trying costs more than writing them.
ALTER TABLE lungops.feature_result ALTER vector SET STORAGE EXTERNAL;

-- Each ready lesion with each feature set, and the digest of the pixels and masks that the set reads.
CREATE VIEW lungops.feature_input AS
SELECT l.lesion_id, l.cohort, l.patient_id, s.digest AS scan_digest, l.mask_digest, s.lung_mask_digest,
    f.feature_set, f.kind, f.recipe,
    CASE f.region WHEN 'tumor' THEN l.digest WHEN 'lung' THEN md5(concat(s.digest, s.lung_mask_digest)) ELSE s.digest
    END AS input_digest
FROM lungops.lesion l
JOIN lungops.scan s USING (scan_id)
CROSS JOIN lungops.feature_set f
WHERE l.status = 'ready' AND s.status = 'ready';

CREATE VIEW lungops.current_feature AS
SELECT i.*, r.vector, r.reason FROM lungops.feature_input i JOIN lungops.feature_result r USING (recipe, input_digest);
