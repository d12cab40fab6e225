"""Images and masks in, PyRadiomics' features out. Importing the package loads neither numba nor SimpleITK."""
