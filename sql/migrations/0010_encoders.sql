-- The version of the weights that a Hub model's branch, or a folder, stands for.
CREATE TABLE lungops.weights_pin (
    source text NOT NULL,
    asked text NOT NULL,
    revision text NOT NULL,
    stamp text,
    PRIMARY KEY (source, asked)
);

-- The frozen basis of covariance pooling: little-endian float32, [n_features, 64].
CREATE TABLE lungops.projection (
    projection_key text PRIMARY KEY,
    encoder text NOT NULL,
    extractor text NOT NULL,
    region text NOT NULL,
    cohort text NOT NULL,
    slices jsonb NOT NULL,
    n_features integer NOT NULL,
    basis bytea NOT NULL,
    basis_digest text NOT NULL,
    fitted_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE VIEW encoder_weights AS SELECT source, asked, revision FROM lungops.weights_pin;

CALL lungops.describe('encoder_weights', 'The version to which each encoder''s weights are pinned.',
    'source', 'The model on the Hugging Face Hub, or the folder.',
    'asked', 'The branch, tag or commit in the settings.',
    'revision', 'The commit that it was when first used, or the digest of the folder''s files.');

CREATE VIEW projections AS
SELECT extractor, region, cohort,
    (SELECT sum(jsonb_array_length(value))::integer FROM jsonb_each(slices)) AS n_slices, slices, fitted_at,
    EXISTS (
        SELECT FROM lungops.feature_set JOIN lungops.feature_recipe USING (recipe)
        WHERE description ->> 'projection' = basis_digest
    ) AS is_in_use
FROM lungops.projection;

CALL lungops.describe('projections', 'The frozen projections of covariance pooling, and what each was fitted on.',
    'extractor', 'The encoder, with its size if the name gave one.',
    'region', 'tumor, lung, whole or box.',
    'cohort', 'The cohort whose slices were used. No label was.',
    'n_slices', 'How many slices were used.',
    'slices', 'By lesion_id, the axial slices that were used, counted from 0 at the feet.',
    'fitted_at', 'When it was fitted.',
    'is_in_use', 'Whether a current feature set uses it.');
