-- Keeps one warehouse's tombstones from being matched with another's, or with a list made beforehand.
CREATE TABLE lungops.tombstone_salt AS SELECT gen_random_uuid()::text AS salt;

-- What keeps forgotten patients out. All but the cohort are salted digests: `source` of the cohort's folder, manifest
-- or collection, `patient` of the id, and `mark` of the id or of one of the patient's UIDs, folders or files.
CREATE TABLE lungops.tombstone (
    cohort text NOT NULL,
    source text NOT NULL,
    patient text NOT NULL,
    mark text NOT NULL,
    forgotten_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (cohort, source, patient, mark)
);

CREATE VIEW forgotten_patients AS
SELECT cohort, min(forgotten_at) AS forgotten_at FROM lungops.tombstone GROUP BY cohort, patient;

CALL lungops.describe('forgotten_patients', 'One row for each patient whom `lungops forget` removed. No id is kept.',
    'cohort', 'The cohort that they are kept out of.',
    'forgotten_at', 'When they were removed.');
