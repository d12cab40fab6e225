"""DICOM and NIfTI to volumes, masks and acquisition parameters."""
