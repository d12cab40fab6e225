CREATE TABLE lungops.scan (
    scan_id text PRIMARY KEY,
    cohort text NOT NULL,
    patient_id text,
    series_uid text,
    status text NOT NULL DEFAULT 'ready',
    reason text,
    digest text,
    pixel_digest text,
    lung_mask_digest text,
    first_run_id text,
    n_slices integer,
    slice_spacing_mm double precision,
    slice_thickness_mm double precision,
    pixel_spacing_mm double precision,
    tube_current_ma double precision,
    pitch double precision,
    kvp double precision,
    ctdi_vol_mgy double precision,
    kernel text,
    manufacturer text
);

CREATE TABLE lungops.lesion (
    lesion_id text PRIMARY KEY,
    scan_id text REFERENCES lungops.scan ON DELETE CASCADE,
    cohort text NOT NULL,
    patient_id text,
    name text,
    status text NOT NULL DEFAULT 'ready',
    reason text,
    digest text,
    mask_digest text,
    manifest_row integer,
    reader_ratings double precision[],
    n_voxels integer,
    volume_mm3 double precision,
    mean_hu double precision,
    centroid_x_mm double precision,
    centroid_y_mm double precision,
    centroid_z_mm double precision
);

CREATE TABLE lungops.file (
    cohort text NOT NULL,
    path text NOT NULL,
    status text NOT NULL,
    reason text,
    PRIMARY KEY (cohort, path)
);

CREATE VIEW files AS SELECT * FROM lungops.file;
CREATE VIEW scans AS SELECT * FROM lungops.scan;
CREATE VIEW lesions AS SELECT * FROM lungops.lesion;
