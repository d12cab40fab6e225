"""RTSTRUCT, SEG, LIDC XML and PASCAL VOC boxes to masks."""
