"""Images and masks in, PyRadiomics' features out. Importing the package loads neither numba nor SimpleITK."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import SimpleITK as sitk

Params = Mapping[str, Any] | str | PathLike[str] | None


def extract(image: sitk.Image, mask: sitk.Image, params: Params = None) -> dict[str, float]:
    """Return one lesion's features under PyRadiomics' names, without its `diagnostics_` entries.

    Args:
        image: 2D or 3D, one number a voxel. Resampling keeps its type, so integers are truncated as by PyRadiomics.
        mask: The lesion is its voxels with the `label` setting, by default 1.
        params: A PyRadiomics parameter dictionary, or the path of a parameter file.

    Raises:
        LungopsError: A setting is unknown or not supported.
        Rejection: The lesion cannot be measured. It is a ValueError too.
    """
    from lungops.radiomics.images import image_features
    from lungops.radiomics.parameters import load_parameters

    return image_features(image, mask, load_parameters(params))


def extract_maps(image: sitk.Image, mask: sitk.Image, params: Params = None) -> dict[str, sitk.Image]:
    """Return an image of each GLCM feature, as in PyRadiomics' voxel-based mode. Arguments are as for `extract`."""
    from lungops.radiomics.images import image_maps
    from lungops.radiomics.parameters import load_parameters

    return image_maps(image, mask, load_parameters(params, for_maps=True))
