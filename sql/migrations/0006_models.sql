-- One head fitted to one set of lesions. The key covers the head's recipe and the lesions' inputs and labels.
CREATE TABLE lungops.fit (
    fit_key text PRIMARY KEY,
    targets_digest text NOT NULL,
    threshold double precision,
    n_rounds integer,
    cpu_seconds double precision,
    details jsonb,
    reason text
);

-- A fold's fit scores the lesions that it held out; a fit to the whole training cohort scores every lesion.
CREATE TABLE lungops.fit_score (
    fit_key text NOT NULL REFERENCES lungops.fit ON DELETE CASCADE,
    lesion_id text NOT NULL,
    input_key text NOT NULL,
    score double precision NOT NULL,
    PRIMARY KEY (fit_key, lesion_id)
);

-- A version of a configuration. The row outlives its fits. An empty fold has a NULL key.
CREATE TABLE lungops.model (
    model_id text PRIMARY KEY,
    task text NOT NULL,
    feature_set text NOT NULL,
    head text NOT NULL,
    cohort text NOT NULL,
    is_baseline boolean NOT NULL DEFAULT false,
    recipe jsonb NOT NULL,
    patient_ids text[] NOT NULL,
    n_lesions integer NOT NULL,
    n_features integer NOT NULL,
    fit_key text NOT NULL,
    fold_fit_keys text[] NOT NULL,
    run_id text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TABLE lungops.model_score (
    model_id text NOT NULL REFERENCES lungops.model ON DELETE CASCADE,
    cohort text NOT NULL,
    metric text NOT NULL,
    n integer NOT NULL,
    n_patients integer NOT NULL,
    score double precision,
    ci_low double precision,
    ci_high double precision,
    volume_difference double precision,
    volume_difference_low double precision,
    volume_difference_high double precision,
    PRIMARY KEY (model_id, cohort, metric)
);

-- The digest covers all that the task's scores and champion were last derived from.
CREATE TABLE lungops.trained_task (task text PRIMARY KEY, digest text NOT NULL);

-- The labels that those scores were measured against.
CREATE TABLE lungops.scored_label (
    task text NOT NULL REFERENCES lungops.trained_task ON DELETE CASCADE,
    lesion_id text NOT NULL,
    label double precision NOT NULL,
    PRIMARY KEY (task, lesion_id)
);

-- The current version of each configuration, with its level of each factor of the benchmark.
CREATE TABLE lungops.candidate (
    model_id text PRIMARY KEY REFERENCES lungops.model,
    task text NOT NULL REFERENCES lungops.trained_task ON DELETE CASCADE,
    assessment_fit_keys text[] NOT NULL DEFAULT '{}',
    extractor text,
    region text,
    patch_pooling text,
    slice_pooling text,
    harmonization text
);

CREATE TABLE lungops.promotion (
    promotion_id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task text NOT NULL,
    model_id text NOT NULL REFERENCES lungops.model,
    action text NOT NULL CHECK (action IN ('promoted', 'declined', 'pinned', 'rolled_back', 'unpinned')),
    reason text NOT NULL,
    decided_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE VIEW lungops.champion AS
SELECT DISTINCT ON (p.task) m.*, p.action IN ('pinned', 'rolled_back') AS is_pinned, p.reason, p.decided_at
FROM lungops.promotion p
JOIN lungops.model m USING (model_id)
JOIN lungops.trained_task t ON t.task = p.task
WHERE p.action <> 'declined'
ORDER BY p.task, p.promotion_id DESC;

CREATE VIEW lungops.current_model AS
SELECT m.*, c.assessment_fit_keys, c.extractor, c.region, c.patch_pooling, c.slice_pooling, c.harmonization,
    w.model_id IS NOT NULL AS is_champion
FROM lungops.candidate c
JOIN lungops.model m USING (model_id)
LEFT JOIN lungops.champion w ON (w.task, w.feature_set, w.head) = (m.task, m.feature_set, m.head);

-- A model's score for each lesion: from the fold that held it out if it was trained on, else from the final fit.
-- A fixed split has no folds, and the patients of the training cohort whom its fit never saw count as fold 1.
CREATE VIEW lungops.model_prediction AS
SELECT m.model_id, s.lesion_id, s.score, s.threshold,
    CASE WHEN cardinality(m.fold_fit_keys) > 0 THEN s.fold ELSE (
        SELECT 1 FROM lungops.lesion l
        WHERE l.lesion_id = s.lesion_id AND l.cohort = m.cohort AND l.patient_id <> ALL(m.patient_ids)
    ) END AS fold
FROM lungops.model m
CROSS JOIN LATERAL (
    SELECT DISTINCT ON (lesion_id) lesion_id, score, threshold, nullif(place, 0)::integer AS fold
    FROM (
        SELECT s.lesion_id, s.score, f.threshold, k.place - 1 AS place, s.input_key,
            max(s.input_key) FILTER (WHERE k.place = 1) OVER (PARTITION BY s.lesion_id) AS current_input_key
        FROM unnest(m.fit_key || m.fold_fit_keys) WITH ORDINALITY k(fit_key, place)
        JOIN lungops.fit f USING (fit_key)
        JOIN lungops.fit_score s USING (fit_key)
    ) scores
    WHERE input_key = current_input_key
    ORDER BY lesion_id, place DESC
) s;

CREATE VIEW predictions AS
SELECT m.task, m.feature_set, m.head, p.lesion_id, p.score, p.fold IS NOT NULL AS is_out_of_fold,
    l.cohort, l.patient_id, l.scan_id, b.label, p.threshold,
    (p.score >= p.threshold) <> (b.label = 1) AS is_failure, m.is_baseline, m.is_champion, p.fold, m.model_id
FROM lungops.current_model m
JOIN lungops.model_prediction p USING (model_id)
JOIN lungops.lesion l ON l.lesion_id = p.lesion_id AND l.status = 'ready'
LEFT JOIN lungops.scored_label b
    ON (b.task, b.lesion_id) = (m.task, p.lesion_id) AND (p.fold IS NOT NULL OR l.cohort <> m.cohort);

CREATE VIEW assessment_predictions AS
SELECT m.task, m.feature_set, m.head, s.lesion_id, s.score, true AS is_out_of_fold,
    l.cohort, l.patient_id, l.scan_id, b.label, f.threshold,
    (s.score >= f.threshold) <> (b.label = 1) AS is_failure, m.is_baseline, m.is_champion, k.fold::integer, m.model_id
FROM lungops.current_model m
CROSS JOIN unnest(m.assessment_fit_keys) WITH ORDINALITY k(fit_key, fold)
JOIN lungops.fit f ON f.fit_key = k.fit_key
JOIN lungops.fit_score s ON s.fit_key = k.fit_key
JOIN lungops.lesion l ON l.lesion_id = s.lesion_id AND l.status = 'ready'
LEFT JOIN lungops.scored_label b ON (b.task, b.lesion_id) = (m.task, s.lesion_id);

DO $$
DECLARE
    columns text[] := ARRAY[
        'task', 'The task.',
        'feature_set', 'The feature set, or the baseline volume or clinical.',
        'head', 'The head.',
        'lesion_id', 'The lesion.',
        'score', 'Probability of label 1, or the predicted number. Most heads weigh both classes equally.',
        'is_out_of_fold', 'True for a training lesion, which is scored by the fit that held its patient out.',
        'cohort', 'The lesion''s cohort.',
        'patient_id', 'The lesion''s patient.',
        'scan_id', 'The lesion''s scan.',
        'label', 'The true value. NULL if there is none, or if the lesion may not be used to judge the model.',
        'threshold', 'Scores from here up count as label 1. Chosen inside the training data; NULL for regression.',
        'is_failure', 'Whether the score is on the wrong side of the threshold.',
        'is_baseline', 'True for the feature sets volume and clinical.',
        'is_champion', 'Whether the champion has this feature set and head. It may be an older version, '
            'whose own scores are in champion_predictions.',
        'fold', 'The fold that held the patient out, from 1.',
        'model_id', 'The version, as in models.'];
BEGIN
    CALL lungops.describe('predictions', 'Each lesion''s score from the current version of each configuration.',
        VARIADIC columns);
    CALL lungops.describe('assessment_predictions',
        'Out-of-fold scores under a second split of the training cohort. Empty unless training.assessment is set.',
        VARIADIC columns);
END $$;

CREATE VIEW champion_predictions AS
SELECT w.task, l.cohort, l.patient_id, l.scan_id, p.lesion_id, p.score, p.threshold,
    p.score >= p.threshold AS is_positive, p.fold IS NOT NULL AS is_out_of_fold, w.model_id
FROM lungops.champion w
JOIN lungops.model_prediction p USING (model_id)
JOIN lungops.lesion l ON l.lesion_id = p.lesion_id AND l.status = 'ready';

CALL lungops.describe('champion_predictions', 'Each lesion''s score from each task''s champion, labelled or not.',
    'task', 'The task.',
    'cohort', 'The lesion''s cohort.',
    'patient_id', 'The lesion''s patient.',
    'scan_id', 'The lesion''s scan.',
    'lesion_id', 'The lesion.',
    'score', 'Probability of label 1, or the predicted number.',
    'threshold', 'Scores from here up count as label 1. NULL for regression.',
    'is_positive', 'Whether the score reaches the threshold.',
    'is_out_of_fold', 'True for a lesion that the champion was trained on, which is scored by the fit that held it out.',
    'model_id', 'The champion''s version.');

CREATE VIEW leaderboard AS
SELECT m.task, m.feature_set, m.head, s.cohort, s.n, s.metric, s.score, s.ci_low, s.ci_high, m.is_champion,
    s.cohort = m.cohort AS is_out_of_fold, m.is_baseline, s.n_patients,
    s.volume_difference, s.volume_difference_low, s.volume_difference_high, m.model_id
FROM lungops.current_model m
JOIN lungops.model_score s USING (model_id);

CALL lungops.describe('leaderboard', 'Each metric of the current version of each configuration, on each cohort.',
    'task', 'The task.',
    'feature_set', 'The feature set, or the baseline volume or clinical.',
    'head', 'The head.',
    'cohort', 'The training cohort, or an external one.',
    'n', 'Lesions scored.',
    'metric', 'auc, balanced_accuracy, precision, recall, specificity, c_index (survival) or mae (regression).',
    'score', 'The metric. NULL where it is undefined, as auc is with one class.',
    'ci_low', 'Lower end of the 95% pivotal bootstrap interval, resampling patients.',
    'ci_high', 'Upper end of that interval.',
    'is_champion', 'Whether the champion has this feature set and head. It may be an older version: see champions.',
    'is_out_of_fold', 'True for the training cohort, whose out-of-fold predictions are pooled.',
    'is_baseline', 'True for the feature sets volume and clinical.',
    'n_patients', 'Patients scored.',
    'volume_difference', 'This score minus the volume baseline''s, on the lesions that both scored.',
    'volume_difference_low', 'Lower end of its paired 95% interval.',
    'volume_difference_high', 'Upper end of that interval.',
    'model_id', 'The version, as in models.');

CREATE VIEW model_scores AS
SELECT model_id, cohort, metric, n, score, ci_low, ci_high FROM lungops.model_score;

CALL lungops.describe('model_scores', 'The scores of every version, as last measured while it was current.',
    'model_id', 'The version.',
    'cohort', 'The training cohort (out-of-fold), or an external one.',
    'metric', 'As in leaderboard.',
    'n', 'Lesions scored.',
    'score', 'The metric.',
    'ci_low', 'Lower end of its 95% interval.',
    'ci_high', 'Upper end of that interval.');

CREATE VIEW models AS
SELECT m.model_id, m.task, m.feature_set, m.head, m.cohort, s.metric, s.score,
    m.model_id IN (SELECT model_id FROM lungops.champion) AS is_champion,
    m.model_id IN (SELECT model_id FROM lungops.candidate) AS is_current,
    f.fit_key IS NOT NULL AS is_stored,
    m.n_lesions, m.n_features, f.n_rounds, m.patient_ids, m.recipe, m.run_id, m.created_at
FROM lungops.model m
LEFT JOIN lungops.fit f USING (fit_key)
LEFT JOIN lungops.model_score s ON (s.model_id, s.cohort) = (m.model_id, m.cohort) AND s.metric IN ('auc', 'mae');

CALL lungops.describe('models', 'Every version of every configuration that has been trained.',
    'model_id', 'Follows from the recipe, the folds and the training lesions'' inputs and labels.',
    'task', 'The task.',
    'feature_set', 'The feature set, or the baseline volume or clinical.',
    'head', 'The head.',
    'cohort', 'The training cohort.',
    'metric', 'auc, or mae for regression.',
    'score', 'Its out-of-fold value.',
    'is_champion', 'Whether this very version is the task''s champion.',
    'is_current', 'Whether this version is on the leaderboard.',
    'is_stored', 'Whether the fitted model is still kept, so that it can be pinned.',
    'n_lesions', 'Lesions trained on.',
    'n_features', 'Features that the head reads.',
    'n_rounds', 'Boosting rounds that early stopping chose.',
    'patient_ids', 'The patients trained on.',
    'recipe', 'The feature recipes, the head''s settings, library versions and the split.',
    'run_id', 'The night that trained it.',
    'created_at', 'When.');

CREATE VIEW champions AS
SELECT w.task, w.model_id, w.feature_set, w.head, m.metric, m.score, m.is_current, w.is_pinned, w.reason, w.decided_at
FROM lungops.champion w
JOIN models m USING (model_id);

CALL lungops.describe('champions', 'Each task''s champion.',
    'task', 'The task.',
    'model_id', 'The version.',
    'feature_set', 'Its feature set, or the baseline volume or clinical.',
    'head', 'Its head.',
    'metric', 'auc, or mae for regression.',
    'score', 'Its out-of-fold value.',
    'is_current', 'False if it was trained on earlier data or settings and has not been replaced.',
    'is_pinned', 'Whether a user holds it in place.',
    'reason', 'Why it is the champion.',
    'decided_at', 'Since when.');

CREATE VIEW promotions AS
SELECT p.promotion_id, p.task, p.model_id, m.feature_set, m.head, p.action, p.reason, p.decided_at
FROM lungops.promotion p
JOIN lungops.model m USING (model_id);

CALL lungops.describe('promotions', 'Every decision about a champion.',
    'promotion_id', 'Rises with time.',
    'task', 'The task.',
    'model_id', 'The version decided on.',
    'feature_set', 'Its feature set.',
    'head', 'Its head.',
    'action', 'promoted or declined (by a night); pinned, rolled_back or unpinned (by a user).',
    'reason', 'Why, with the scores that were compared.',
    'decided_at', 'When.');

CREATE VIEW robust_scores AS
WITH scores AS (
    SELECT m.task, m.feature_set, m.head, m.extractor, m.region, m.patch_pooling, m.slice_pooling, m.harmonization,
        m.is_baseline, s.metric, CASE s.metric WHEN 'mae' THEN -1 ELSE 1 END AS sign, s.score,
        s.cohort = m.cohort AS is_internal
    FROM lungops.current_model m
    JOIN lungops.model_score s USING (model_id)
    WHERE s.metric IN ('auc', 'mae') AND s.score IS NOT NULL
), worst AS (
    SELECT task, feature_set, head, extractor, region, patch_pooling, slice_pooling, harmonization, is_baseline,
        metric, sign,
        min(score) FILTER (WHERE is_internal) AS internal_score,
        sign * min(sign * score) FILTER (WHERE NOT is_internal) AS external_score,
        CASE WHEN count(*) = max(count(*)) OVER (PARTITION BY task) THEN sign * min(sign * score) END AS robust_score
    FROM scores
    GROUP BY task, feature_set, head, extractor, region, patch_pooling, slice_pooling, harmonization, is_baseline,
        metric, sign
)
SELECT task, feature_set, head, metric, internal_score, external_score, robust_score,
    CASE WHEN NOT is_baseline AND robust_score IS NOT NULL
        THEN rank() OVER (PARTITION BY task, is_baseline ORDER BY sign * robust_score DESC NULLS LAST)
    END AS rank,
    is_baseline, extractor, region, patch_pooling, slice_pooling, harmonization
FROM worst;

CALL lungops.describe('robust_scores', 'Each configuration''s worst score over its cohorts. It never chooses the champion.',
    'task', 'The task.',
    'feature_set', 'The feature set, or the baseline volume or clinical.',
    'head', 'The head.',
    'metric', 'auc, or mae for regression.',
    'internal_score', 'Out-of-fold score on the training cohort.',
    'external_score', 'Worst score on an external cohort; NULL without one.',
    'robust_score', 'The worse of the two. NULL if the configuration lacks a cohort that others have.',
    'rank', 'Place by robust score within the task, from 1. NULL for baselines.',
    'is_baseline', 'True for the feature sets volume and clinical.',
    'extractor', 'The encoder or radiomics set.',
    'region', 'The mask that the features were taken from.',
    'patch_pooling', 'Pooling over patches; NULL for radiomics.',
    'slice_pooling', 'Pooling over slices; NULL for radiomics.',
    'harmonization', 'combat or none.');

-- One row for each ranked configuration and each factor that applies to it, with its levels of the other factors.
CREATE VIEW lungops.factor_level AS
SELECT r.*, f.key AS factor, f.value AS level, levels - f.key AS other_levels
FROM robust_scores r,
    jsonb_strip_nulls(jsonb_build_object('extractor', extractor, 'region', region, 'patch_pooling', patch_pooling,
        'slice_pooling', slice_pooling, 'harmonization', harmonization, 'head', head)) levels,
    jsonb_each_text(levels) f
WHERE r.rank IS NOT NULL;

-- Containment lets radiomics, which has no pooling, stand beside the encoders at each of their poolings.
CREATE VIEW factor_effects AS
WITH levels AS MATERIALIZED (SELECT * FROM lungops.factor_level), spreads AS (
    SELECT g.task, g.factor, max(l.robust_score) - min(l.robust_score) AS spread
    FROM (SELECT DISTINCT task, factor, other_levels FROM levels) g
    JOIN levels l ON (l.task, l.factor) = (g.task, g.factor) AND l.other_levels <@ g.other_levels
    GROUP BY g.task, g.factor, g.other_levels
    HAVING count(DISTINCT l.level) > 1
)
SELECT task, factor, avg(spread) AS delta, count(*) AS n_groups FROM spreads GROUP BY task, factor;

CALL lungops.describe('factor_effects', 'How much each factor moves the robust score.',
    'task', 'The task.',
    'factor', 'extractor, region, patch_pooling, slice_pooling, harmonization or head.',
    'delta', 'Best minus worst robust score among configurations that differ only in this factor, averaged over such groups.',
    'n_groups', 'The number of those groups.');

CREATE VIEW factor_levels AS
SELECT DISTINCT ON (task, factor, level) task, factor, level, feature_set, head,
    robust_score, internal_score, external_score,
    CASE metric WHEN 'mae' THEN min(internal_score) OVER w ELSE max(internal_score) OVER w END AS best_internal_score,
    CASE metric WHEN 'mae' THEN min(external_score) OVER w ELSE max(external_score) OVER w END AS best_external_score
FROM lungops.factor_level
WINDOW w AS (PARTITION BY task, factor, level)
ORDER BY task, factor, level, rank, feature_set, head;

CALL lungops.describe('factor_levels', 'The configuration with the best robust score at each level of each factor.',
    'task', 'The task.',
    'factor', 'As in factor_effects.',
    'level', 'The factor''s value.',
    'feature_set', 'The best configuration''s feature set.',
    'head', 'Its head.',
    'robust_score', 'Its robust score.',
    'internal_score', 'Its out-of-fold score.',
    'external_score', 'Its worst external score.',
    'best_internal_score', 'The best out-of-fold score of any configuration at this level.',
    'best_external_score', 'The best external score of any configuration at this level.');

CREATE VIEW external_drops AS
WITH drops AS (
    SELECT m.task, e.cohort, e.metric, (i.score - e.score) * CASE e.metric WHEN 'mae' THEN -1 ELSE 1 END AS fall
    FROM lungops.current_model m
    JOIN lungops.model_score i ON (i.model_id, i.cohort) = (m.model_id, m.cohort)
    JOIN lungops.model_score e ON (e.model_id, e.metric) = (m.model_id, i.metric) AND e.cohort <> m.cohort
    WHERE NOT m.is_baseline AND e.metric IN ('auc', 'mae') AND i.score - e.score IS NOT NULL
), placed AS (
    SELECT *, row_number() OVER (PARTITION BY task, cohort ORDER BY fall) AS place,
        count(*) OVER (PARTITION BY task, cohort) AS n
    FROM drops
)
SELECT task, cohort, metric, avg(fall) FILTER (WHERE place > n / 20 AND place <= n - n / 20) AS trimmed_mean_drop,
    n AS n_configurations
FROM placed
GROUP BY task, cohort, metric, n;

CALL lungops.describe('external_drops', 'What configurations lose on an external cohort. Baselines are left out.',
    'task', 'The task.',
    'cohort', 'The external cohort.',
    'metric', 'auc, or mae for regression.',
    'trimmed_mean_drop', 'Mean loss against the out-of-fold score, without the most extreme 5% on each side. Positive is worse.',
    'n_configurations', 'Configurations before trimming.');

CREATE VIEW mean_ranks AS
WITH ranked AS (SELECT * FROM robust_scores WHERE rank IS NOT NULL AND metric = 'auc' AND task <> 'volume')
SELECT feature_set, head, avg(rank)::double precision AS mean_rank, avg(robust_score) AS mean_robust_score,
    array_agg(task ORDER BY task) AS tasks
FROM ranked
GROUP BY feature_set, head
HAVING count(*) = (SELECT count(DISTINCT task) FROM ranked);

CALL lungops.describe('mean_ranks',
    'Configurations across the classification tasks, without volume, whose label comes from the mask itself.',
    'feature_set', 'The feature set.',
    'head', 'The head.',
    'mean_rank', 'Mean of its ranks in robust_scores.',
    'mean_robust_score', 'Mean of its robust AUCs.',
    'tasks', 'The tasks averaged over. A configuration that lacks one is left out.');

CREATE VIEW roc_curves AS
SELECT task, feature_set, head, cohort, score AS threshold,
    sum(sum(label)) OVER down / nullif(sum(sum(label)) OVER curve, 0) AS recall,
    1 - sum(sum(1 - label)) OVER down / nullif(sum(sum(1 - label)) OVER curve, 0) AS specificity
FROM predictions
WHERE is_failure IS NOT NULL
GROUP BY task, feature_set, head, cohort, score
WINDOW curve AS (PARTITION BY task, feature_set, head, cohort), down AS (curve ORDER BY score DESC);

CALL lungops.describe('roc_curves', 'The points of each classifier''s ROC curve on each cohort.',
    'task', 'The task.',
    'feature_set', 'The feature set, or the baseline volume or clinical.',
    'head', 'The head.',
    'cohort', 'The training cohort (out-of-fold), or an external one.',
    'threshold', 'Each distinct score.',
    'recall', 'Share of the lesions with label 1 that reach it.',
    'specificity', 'Share of the lesions with label 0 that stay below it.');

CREATE VIEW calibration_curves AS
SELECT task, feature_set, head, cohort, bin, count(*) AS n, avg(score) AS mean_score, avg(label) AS positive_share
FROM (
    SELECT *, ceil(8 * cume_dist() OVER (PARTITION BY task, feature_set, head, cohort ORDER BY score))::integer AS bin
    FROM predictions
    WHERE is_failure IS NOT NULL
) binned
GROUP BY task, feature_set, head, cohort, bin;

CALL lungops.describe('calibration_curves', 'Each classifier''s scores against the labels, in eighths of each cohort.',
    'task', 'The task.',
    'feature_set', 'The feature set, or the baseline volume or clinical.',
    'head', 'The head.',
    'cohort', 'The training cohort (out-of-fold), or an external one.',
    'bin', 'From 1, the lowest scores, to 8. Equal scores share a bin.',
    'n', 'Lesions in the bin.',
    'mean_score', 'Their mean score.',
    'positive_share', 'The share of them with label 1.');
