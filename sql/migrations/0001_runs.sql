CREATE TABLE lungops.stage_run (
    run_id text NOT NULL,
    stage text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    error text,
    n_computed integer NOT NULL DEFAULT 0,
    n_reused integer NOT NULL DEFAULT 0,
    n_failed integer NOT NULL DEFAULT 0,
    PRIMARY KEY (run_id, stage)
);

CREATE TABLE lungops.notice (
    run_id text NOT NULL,
    stage text NOT NULL,
    item text NOT NULL,
    message text NOT NULL,
    PRIMARY KEY (run_id, stage, item)
);

-- Comments on a view and its columns: the view's name and comment, then each column's name and comment.
CREATE PROCEDURE lungops.describe(view_name text, comment text, VARIADIC columns text[]) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COMMENT ON VIEW public.%I IS %L', view_name, comment);
    FOR i IN 1..cardinality(columns) BY 2 LOOP
        EXECUTE format('COMMENT ON COLUMN public.%I.%I IS %L', view_name, columns[i], columns[i + 1]);
    END LOOP;
END $$;

CREATE VIEW stage_runs AS
SELECT run_id, stage, started_at, extract(epoch FROM finished_at - started_at)::double precision AS seconds,
    n_computed, n_reused, n_failed,
    CASE WHEN error IS NOT NULL THEN 'failed' WHEN finished_at IS NULL THEN 'unfinished' ELSE 'done' END AS status,
    error
FROM lungops.stage_run;

CALL lungops.describe('stage_runs', 'One row for each stage of each night.',
    'run_id', 'The night.',
    'stage', 'download, ingest, validate, extract, train or flag.',
    'started_at', 'When the stage began.',
    'seconds', 'Wall time; NULL until the stage ends.',
    'n_computed', 'Items computed in this night.',
    'n_reused', 'Items whose stored result was still current.',
    'n_failed', 'Items rejected in this night.',
    'status', 'done, failed, or unfinished (still running, or killed).',
    'error', 'Why the stage failed.');

CREATE VIEW notices AS SELECT run_id, stage, item, message FROM lungops.notice;

CALL lungops.describe('notices', 'What a night skipped without failing, such as an encoder whose weights are gated.',
    'run_id', 'The night.',
    'stage', 'The stage that skipped it.',
    'item', 'The cohort, feature set, head or task concerned.',
    'message', 'The cause and what to do.');

CREATE VIEW dictionary AS
SELECT c.relname::text AS view_name, obj_description(c.oid, 'pg_class') AS view_comment, a.attnum::integer AS position,
    a.attname::text AS column_name, format_type(a.atttypid, a.atttypmod) AS data_type,
    col_description(c.oid, a.attnum) AS column_comment
FROM pg_class c
JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relkind = 'v' AND c.relnamespace = 'public'::regnamespace;

CALL lungops.describe('dictionary', 'Every column of every view, with its meaning.',
    'view_name', 'The view.',
    'view_comment', 'What the view holds.',
    'position', 'The column''s place in the view, from 1.',
    'column_name', 'The column.',
    'data_type', 'Its SQL type.',
    'column_comment', 'What the column holds.');

CREATE FUNCTION lungops.open_query(query text) RETURNS refcursor LANGUAGE plpgsql AS $$
DECLARE result refcursor := 'result';
BEGIN
    OPEN result NO SCROLL FOR EXECUTE query;
    RETURN result;
END $$;
