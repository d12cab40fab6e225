-- A recipe is everything but the lesion that decides a feature vector.
CREATE TABLE lungops.feature_recipe (
    recipe text PRIMARY KEY,
    description jsonb NOT NULL,
    feature_names text[]
);

-- The feature sets that lungops.toml names now.
CREATE TABLE lungops.feature_set (
    feature_set text PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('radiomics', 'embedding', 'crops')),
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
ALTER TABLE lungops.feature_result ALTER vector SET STORAGE EXTERNAL, ALTER vector SET STATISTICS 0;

-- Each ready lesion with each feature set, and the digest of the pixels and masks that the set reads.
CREATE VIEW lungops.feature_input AS
SELECT l.lesion_id, l.cohort, l.patient_id, s.digest AS scan_digest, l.mask_digest, s.lung_mask_digest,
    f.feature_set, f.kind, f.recipe,
    CASE WHEN f.region IN ('tumor', 'box') THEN l.digest
        WHEN f.region = 'lung' THEN md5(concat(s.digest, s.lung_mask_digest))
        ELSE s.digest
    END AS input_digest
FROM lungops.lesion l
JOIN lungops.scan s USING (scan_id)
CROSS JOIN lungops.feature_set f
WHERE l.status = 'ready' AND s.status = 'ready';

CREATE VIEW lungops.current_feature AS
SELECT i.*, r.vector, r.reason FROM lungops.feature_input i JOIN lungops.feature_result r USING (recipe, input_digest);

CREATE VIEW feature_sets AS
SELECT feature_set, kind, extractor, region, patch_pooling, slice_pooling, recipe, description
FROM lungops.feature_set JOIN lungops.feature_recipe USING (recipe);

CALL lungops.describe('feature_sets', 'The feature sets in use.',
    'feature_set', 'The name, as in lungops.toml.',
    'kind', 'radiomics, embedding, or crops (the input of networks).',
    'extractor', 'The radiomics set or the encoder.',
    'region', 'The part of the scan that is read.',
    'patch_pooling', 'How a slice''s patches become one vector; NULL for radiomics.',
    'slice_pooling', 'How slices become one vector; NULL for a set that is not computed by slice.',
    'recipe', 'Digest of the description. A new recipe means that all lesions are measured again.',
    'description', 'All settings and versions that decide the values.');

CREATE VIEW radiomics AS
SELECT c.lesion_id, c.feature_set, f.feature, nullif(f.value, 'NaN') AS value, c.cohort, c.patient_id
FROM lungops.current_feature c
JOIN lungops.feature_recipe r USING (recipe)
CROSS JOIN unnest(r.feature_names, c.vector) AS f (feature, value)
WHERE c.kind = 'radiomics' AND c.reason IS NULL;

CALL lungops.describe('radiomics', 'One row for each radiomics feature of each lesion.',
    'lesion_id', 'The lesion.',
    'feature_set', 'The set, as named in lungops.toml.',
    'feature', 'The feature, under PyRadiomics'' name.',
    'value', 'NULL where the feature is undefined for the lesion.',
    'cohort', 'The lesion''s cohort.',
    'patient_id', 'The lesion''s patient.');

CREATE VIEW embeddings AS
SELECT lesion_id, feature_set, vector::real[] AS vector, cohort, patient_id
FROM lungops.current_feature WHERE kind = 'embedding' AND reason IS NULL;

CALL lungops.describe('embeddings', 'One vector for each lesion and encoder setting.',
    'lesion_id', 'The lesion.',
    'feature_set', 'The set, as named in lungops.toml.',
    'vector', 'The pooled output of the encoder.',
    'cohort', 'The lesion''s cohort.',
    'patient_id', 'The lesion''s patient.');

CREATE VIEW feature_rejections AS
SELECT lesion_id, cohort, patient_id, feature_set, reason FROM lungops.current_feature WHERE reason IS NOT NULL;

CALL lungops.describe('feature_rejections', 'Lesions on which a feature set could not be measured.',
    'lesion_id', 'The lesion.',
    'cohort', 'Its cohort.',
    'patient_id', 'Its patient.',
    'feature_set', 'The set.',
    'reason', 'The cause and the mend.');
