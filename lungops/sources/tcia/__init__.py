"""Downloading collections of The Cancer Imaging Archive, from the Imaging Data Commons (IDC) or from NBIA."""
