-- What ingest rebuilds as one: a patient of a DICOM folder, or an image of a manifest. It is pending while the digest
-- of its files' stamps and rules (`wanted`) differs from the one that its rows were made from (`done`).
CREATE TABLE lungops.ingest_unit (
    cohort text NOT NULL,
    unit text NOT NULL,
    wanted text NOT NULL,
    done text,
    entries jsonb,
    PRIMARY KEY (cohort, unit)
);

CREATE TABLE lungops.file (
    cohort text NOT NULL,
    path text NOT NULL,
    status text NOT NULL,
    reason text,
    kind text,
    patient_id text,
    series_uid text,
    sop_uid text,
    size_bytes bigint,
    -- Size and times of the file when `header` was read. NULL makes the next night read it again.
    stamp text,
    -- The path as the file system spells it, which need not be valid text.
    location bytea,
    header text,
    unit text,
    PRIMARY KEY (cohort, path)
);
CREATE INDEX ON lungops.file (cohort, unit);

CREATE TABLE lungops.scan (
    scan_id text PRIMARY KEY,
    cohort text NOT NULL,
    patient_id text,
    series_uid text,
    status text NOT NULL DEFAULT 'ready',
    reason text,
    unit text,
    path text,
    -- Digest of the stamps of the files that the stored volume was made from.
    source_key text,
    digest text,
    pixel_digest text,
    lung_mask_digest text,
    lung_mask_source text,
    first_run_id text,
    n_slices integer,
    n_set_aside integer,
    resampling text,
    slice_spacing_mm double precision,
    slice_thickness_mm double precision,
    slice_thickness_source text,
    pixel_spacing_mm double precision,
    tube_current_ma double precision,
    tube_current_min_ma double precision,
    tube_current_max_ma double precision,
    tube_current_source text,
    pitch double precision,
    pitch_source text,
    kvp double precision,
    ctdi_vol_mgy double precision,
    has_contrast boolean,
    kernel text,
    manufacturer text,
    scanner_model text
);
CREATE INDEX ON lungops.scan (cohort, unit);
CREATE INDEX ON lungops.scan (pixel_digest);
CREATE INDEX ON lungops.scan USING hash (series_uid);

CREATE TABLE lungops.lesion (
    lesion_id text PRIMARY KEY,
    scan_id text REFERENCES lungops.scan ON DELETE CASCADE,
    cohort text NOT NULL,
    patient_id text,
    name text,
    status text NOT NULL DEFAULT 'ready',
    reason text,
    unit text,
    digest text,
    mask_digest text,
    mask_format text,
    mask_paths text[],
    manifest_entry text,
    manifest_row integer,
    n_readers integer,
    reader_ratings double precision[],
    clipped_share double precision,
    n_voxels integer,
    volume_mm3 double precision,
    mean_hu double precision,
    centroid_x_mm double precision,
    centroid_y_mm double precision,
    centroid_z_mm double precision
);
CREATE INDEX ON lungops.lesion (cohort, unit);
CREATE INDEX ON lungops.lesion (scan_id);

CREATE VIEW files AS
SELECT cohort, path, status, reason, kind, patient_id, series_uid, size_bytes FROM lungops.file;

CALL lungops.describe('files', 'One row for every file found in a DICOM folder or named by a manifest.',
    'cohort', 'The cohort, as named in lungops.toml.',
    'path', 'Relative to the cohort''s DICOM folder, or to its manifest''s folder.',
    'status', 'ready, rejected, or skipped (not needed). pending only while ingest is unfinished.',
    'reason', 'Why the file is not ready.',
    'kind', 'ct, scout, rtstruct, seg, report, lidc or boxes; image or mask for a manifest; NULL for anything else.',
    'patient_id', 'The patient id in the file or its manifest row.',
    'series_uid', 'The file''s Series Instance UID; for LIDC XML, that of the CT.',
    'size_bytes', 'Size of the file.');

CREATE VIEW scans AS
SELECT scan_id, cohort, patient_id, series_uid, status, reason, path, n_slices, n_set_aside, resampling,
    slice_spacing_mm, slice_thickness_mm, slice_thickness_source, pixel_spacing_mm, tube_current_ma,
    tube_current_min_ma, tube_current_max_ma, tube_current_source, pitch, pitch_source, kvp, ctdi_vol_mgy,
    has_contrast, kernel, manufacturer, scanner_model, lung_mask_source
FROM lungops.scan;

CALL lungops.describe('scans', 'One row for each geometrically consistent CT volume. A series can hold several.',
    'scan_id', 'Follows from the cohort and the series or image path, so it survives corrections.',
    'cohort', 'The cohort, as named in lungops.toml.',
    'patient_id', 'The DICOM Patient ID or the manifest''s, as text.',
    'series_uid', 'Series Instance UID.',
    'status', 'ready or rejected.',
    'reason', 'Why the scan was rejected, and the mend.',
    'path', 'The image, or the file of the first slice, as in the view files.',
    'n_slices', 'Slices of the stored volume.',
    'n_set_aside', 'Images of the series that are in no scan, such as scouts and repeated slices.',
    'resampling', 'What was interpolated (missing slices, uneven spacing, gantry tilt) and where; NULL if nothing.',
    'slice_spacing_mm', 'Distance between slice centres, from their positions.',
    'slice_thickness_mm', 'Nominal slice thickness, else the slice spacing.',
    'slice_thickness_source', 'The DICOM keyword that gave it, manifest, or slice spacing.',
    'pixel_spacing_mm', 'The larger of the two in-plane spacings.',
    'tube_current_ma', 'Median tube current over the slices.',
    'tube_current_min_ma', 'Lowest tube current of a slice.',
    'tube_current_max_ma', 'Highest tube current of a slice.',
    'tube_current_source', 'The DICOM keyword that gave it, or manifest.',
    'pitch', 'Spiral pitch factor.',
    'pitch_source', 'The DICOM keywords or vendor tag that gave it, or manifest.',
    'kvp', 'Peak tube voltage in kV.',
    'ctdi_vol_mgy', 'Mean CTDIvol over the slices.',
    'has_contrast', 'Whether a contrast agent is recorded; NULL if the headers say nothing.',
    'kernel', 'Reconstruction kernel.',
    'manufacturer', 'The scanner''s maker.',
    'scanner_model', 'The scanner''s model.',
    'lung_mask_source', 'cohort, lungmask or threshold; NULL if no lungs were found.');

CREATE VIEW lesions AS
SELECT lesion_id, scan_id, cohort, patient_id, name, status, reason, n_voxels, volume_mm3, mean_hu,
    centroid_x_mm, centroid_y_mm, centroid_z_mm, clipped_share, mask_format, mask_paths, n_readers, reader_ratings,
    '.lungops/store/thumbnails/' || left(digest, 2) || '/' || digest AS thumbnail
FROM lungops.lesion;

CALL lungops.describe('lesions', 'One row for each tumour or nodule, however many files outline it.',
    'lesion_id', 'Follows from the scan and the lesion''s name, so it survives a corrected mask.',
    'scan_id', 'Its scan; NULL for an outline whose CT was not found.',
    'cohort', 'The cohort, as named in lungops.toml.',
    'patient_id', 'The patient.',
    'name', 'The ROI or segment name; for a manifest its lesion_id, else the mask''s file name.',
    'status', 'ready or rejected.',
    'reason', 'Why the lesion was rejected, and the mend.',
    'n_voxels', 'Voxels of the mask on the scan''s own grid.',
    'volume_mm3', 'Voxels times the volume of one.',
    'mean_hu', 'Mean Hounsfield value inside the mask.',
    'centroid_x_mm', 'Centre of the mask in LPS; grows to the patient''s left.',
    'centroid_y_mm', 'Centre of the mask in LPS; grows to the back.',
    'centroid_z_mm', 'Centre of the mask in LPS; grows to the head.',
    'clipped_share', 'Share of the outline that lay off the scan''s grid.',
    'mask_format', 'rtstruct, seg, lidc, boxes or image.',
    'mask_paths', 'The files that the mask was made from, as in the view files.',
    'n_readers', 'Outlines whose consensus is the mask.',
    'reader_ratings', 'LIDC malignancy ratings from 1 to 5, one for each reader who gave one.',
    'thumbnail', 'PNG of the outline on its largest slice, relative to the home.');

CREATE VIEW duplicate_scans AS
WITH pair AS (
    SELECT a.scan_id, a.cohort, b.scan_id AS other_scan_id, b.cohort AS other_cohort, 'pixels' AS matched_by
    FROM lungops.scan a JOIN lungops.scan b USING (pixel_digest, status)
    WHERE status = 'ready' AND a.scan_id <> b.scan_id
    UNION ALL
    SELECT a.scan_id, a.cohort, b.scan_id, b.cohort, 'series_uid'
    FROM lungops.scan a JOIN lungops.scan b USING (series_uid, status)
    WHERE status = 'ready' AND a.cohort <> b.cohort
)
SELECT scan_id, cohort, other_scan_id, other_cohort, min(matched_by) AS matched_by
FROM pair GROUP BY scan_id, cohort, other_scan_id, other_cohort;

CALL lungops.describe('duplicate_scans', 'Pairs of ready scans that show the same acquisition, in both orders.',
    'scan_id', 'One scan.',
    'cohort', 'Its cohort.',
    'other_scan_id', 'The other scan.',
    'other_cohort', 'Its cohort, which can be the same.',
    'matched_by', 'pixels (equal HU, whatever the ids and format), or series_uid (across cohorts, as for a crop).');
