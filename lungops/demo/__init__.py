"""A generated cohort, written as real DICOM, on which a whole night can be tried."""
