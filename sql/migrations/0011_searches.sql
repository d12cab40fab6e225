-- Where a fixed split put each labelled lesion of the training cohort.
CREATE TABLE lungops.lesion_subset (
    task text NOT NULL REFERENCES lungops.trained_task ON DELETE CASCADE,
    lesion_id text NOT NULL,
    subset text NOT NULL CHECK (subset IN ('train', 'validation', 'test')),
    PRIMARY KEY (task, lesion_id)
);

CREATE VIEW subsets AS
SELECT s.task, l.cohort, l.patient_id, s.lesion_id, s.subset, b.label
FROM lungops.lesion_subset s
JOIN lungops.scored_label b USING (task, lesion_id)
JOIN lungops.lesion l USING (lesion_id);

CALL lungops.describe('subsets', 'The fixed split of each task''s training cohort. Empty unless training.fixed_split is set.',
    'task', 'The task.',
    'cohort', 'Its training cohort.',
    'patient_id', 'The patient, all of whose lesions are in one subset.',
    'lesion_id', 'A labelled lesion.',
    'subset', 'train, validation (chooses settings, stopping and thresholds) or test.',
    'label', 'The true value.');

CREATE VIEW crops AS
SELECT lesion_id, cohort, patient_id, feature_set, vector[1] AS extent_mm,
    vector[1] > (description -> 'shape' ->> 0)::integer AS is_cut, vector[2] AS share_in_scan
FROM lungops.current_feature
JOIN lungops.feature_recipe USING (recipe)
WHERE kind = 'crops' AND reason IS NULL;

CALL lungops.describe('crops', 'How each square or cube that the networks read fits its lesion.',
    'lesion_id', 'The lesion.',
    'cohort', 'Its cohort.',
    'patient_id', 'Its patient.',
    'feature_set', 'crops-2d or crops-3d, with its size if one was given.',
    'extent_mm', 'The longest side of the lesion''s box; in 2D, on its largest slice.',
    'is_cut', 'Whether the lesion is larger than the crop.',
    'share_in_scan', 'The share of the crop that lies inside the scan. The rest is filled with air.');

CREATE VIEW lungops.searched_model AS
SELECT m.model_id, m.task, m.feature_set, m.head, m.recipe, f.details
FROM lungops.current_model m
JOIN lungops.fit f USING (fit_key)
WHERE f.details IS NOT NULL;

CREATE VIEW search_trials AS
SELECT m.task, m.feature_set, m.head, t.number::integer AS trial, t.trial -> 'settings' AS settings,
    (t.trial -> 'validation_auc')::double precision AS validation_auc,
    t.number = (m.details -> 'chosen')::integer AS is_chosen,
    jsonb_array_length(t.trial -> 'epochs') AS n_epochs, t.trial ->> 'stopped_by' AS stopped_by,
    m.details ->> 'device' AS device, m.model_id
FROM lungops.searched_model m, jsonb_array_elements(m.details -> 'trials') WITH ORDINALITY t (trial, number);

CALL lungops.describe('search_trials', 'The settings that each stored SMOTE head and network tried.',
    'task', 'The task.',
    'feature_set', 'The feature set.',
    'head', 'The head.',
    'trial', 'Its number, from 1.',
    'settings', 'The point of the grid.',
    'validation_auc', 'For a network, that of its best epoch. The chosen one is optimistic: see leaderboard.',
    'is_chosen', 'Whether the stored model has these settings.',
    'n_epochs', 'Epochs that a network trained for.',
    'stopped_by', 'What ended a network''s training: patience, training_auc, max_epochs or diverged.',
    'device', 'Where a network trained, and in which number format.',
    'model_id', 'The version, as in models.');

CREATE VIEW training_epochs AS
SELECT m.task, m.feature_set, m.head, t.number::integer AS trial, e.number::integer AS epoch,
    (e.epoch ->> 'loss')::double precision AS loss,
    (e.epoch ->> 'training_auc')::double precision AS training_auc,
    (e.epoch ->> 'validation_auc')::double precision AS validation_auc,
    (t.number, e.number) = ((m.details -> 'chosen')::integer, (m.details -> 'chosen_epoch')::integer) AS is_chosen,
    m.model_id
FROM lungops.searched_model m,
    jsonb_array_elements(m.details -> 'trials') WITH ORDINALITY t (trial, number),
    jsonb_array_elements(t.trial -> 'epochs') WITH ORDINALITY e (epoch, number);

CALL lungops.describe('training_epochs', 'The learning curves of each stored network. Values are NULL where it diverged.',
    'task', 'The task.',
    'feature_set', 'The crops.',
    'head', 'resnet or hybrid-vit.',
    'trial', 'As in search_trials.',
    'epoch', 'Its number, from 1.',
    'loss', 'Binary cross-entropy over the epoch''s balanced, augmented batches.',
    'training_auc', 'AUC over the same batches.',
    'validation_auc', 'AUC on the validation patients after the epoch.',
    'is_chosen', 'Whether the stored model has this epoch''s weights.',
    'model_id', 'The version, as in models.');

-- An embedding's features have no names, so a set with one in it has no rows.
CREATE VIEW feature_importance AS
SELECT m.task, m.feature_set, m.head, n.names[i.place] AS feature,
    CASE split_part(n.names[i.place], '_', 2)
        WHEN 'firstorder' THEN 'first order' WHEN 'shape' THEN 'shape' WHEN 'shape2D' THEN 'shape' ELSE 'texture'
    END AS family,
    i.share::double precision AS importance,
    row_number() OVER (PARTITION BY m.model_id ORDER BY i.share DESC, i.place)::integer AS rank, m.model_id
FROM lungops.searched_model m,
    LATERAL (
        SELECT array_agg(f.name ORDER BY r.place, f.place) AS names
        FROM jsonb_array_elements_text(m.recipe #> '{features,recipes}') WITH ORDINALITY r (recipe, place)
        JOIN lungops.feature_recipe USING (recipe),
        unnest(feature_names) WITH ORDINALITY f (name, place)
    ) n,
    jsonb_array_elements(m.details -> 'importance') WITH ORDINALITY i (share, place)
WHERE cardinality(n.names) = jsonb_array_length(m.details -> 'importance');

CALL lungops.describe('feature_importance', 'What each stored SMOTE head makes of each radiomics feature.',
    'task', 'The task.',
    'feature_set', 'The feature set.',
    'head', 'random-forest-smote or xgboost-smote.',
    'feature', 'As in radiomics.',
    'family', 'first order, texture or shape.',
    'importance', 'Its share of the forest''s decrease in impurity, or of XGBoost''s mean gains. A model''s add up to 1.',
    'rank', 'Its place in the model, from 1.',
    'model_id', 'The version, as in models.');

CREATE VIEW family_importance AS
SELECT task, feature_set, head, family, sum(importance) AS importance, count(*)::integer AS n_features, model_id
FROM feature_importance
GROUP BY task, feature_set, head, family, model_id;

CALL lungops.describe('family_importance', 'The view feature_importance, added up by family.',
    'task', 'The task.',
    'feature_set', 'The feature set.',
    'head', 'random-forest-smote or xgboost-smote.',
    'family', 'first order, texture or shape.',
    'importance', 'The family''s share. A large family gets a large share even if no feature tells anything.',
    'n_features', 'Features in the family.',
    'model_id', 'The version, as in models.');

CREATE VIEW tnm_scores AS
WITH counts AS (
    SELECT p.task, p.feature_set, p.head, p.cohort, upper(left(c.name, 1)) AS descriptor, c.value AS category,
        count(*) FILTER (WHERE p.label = 1)::integer AS n_positive,
        count(*) FILTER (WHERE p.label = 0)::integer AS n_negative,
        avg((NOT p.is_failure)::integer) FILTER (WHERE p.label = 1)::double precision AS recall,
        avg((NOT p.is_failure)::integer) FILTER (WHERE p.label = 0)::double precision AS specificity,
        p.model_id
    FROM predictions p
    JOIN lesion_clinical c ON c.lesion_id = p.lesion_id AND c.name IN ('t_stage', 'n_stage', 'm_stage')
    WHERE p.is_failure IS NOT NULL
    GROUP BY p.task, p.feature_set, p.head, p.cohort, c.name, c.value, p.model_id
)
SELECT task, feature_set, head, cohort, descriptor, category, n_positive, n_negative, recall, specificity,
    coalesce((recall + specificity) / 2, recall, specificity) AS balanced_accuracy, model_id
FROM counts;

CALL lungops.describe('tnm_scores', 'Each classifier on the lesions of each T, N and M category that it never saw.',
    'task', 'The task.',
    'feature_set', 'The feature set, or the baseline volume or clinical.',
    'head', 'The head.',
    'cohort', 'The training cohort (out-of-fold, or its test patients), or an external one.',
    'descriptor', 'T, N or M.',
    'category', 'The value of t_stage, n_stage or m_stage.',
    'n_positive', 'Lesions with label 1.',
    'n_negative', 'Lesions with label 0.',
    'recall', 'The share of the former that are called right. NULL without any.',
    'specificity', 'The same for the latter.',
    'balanced_accuracy', 'The mean of recall and specificity. In a category with one class, the one that is defined.',
    'model_id', 'The version, as in models.');
