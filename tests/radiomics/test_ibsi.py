"""The IBSI digital phantom (Zwanenburg et al. 2020), for every feature that IBSI defines alike."""

import csv
import math

import pytest
import SimpleITK as sitk

from lungops.radiomics import extract
from lungops.radiomics.names import CLASSES

# IBSI's tag without its family's prefix and suffix, in the order of `names.CLASSES`. A dash has no counterpart.
TAGS = {
    "shape": (
        "morph_{}",
        "volume vol_approx area_mesh av sphericity comp_1 comp_2 sph_dispr diam - - - "
        "pca_maj_axis pca_min_axis pca_least_axis pca_elongation pca_flatness",
    ),
    "firstorder": (
        "{}",
        "stat_energy - stat_rms ih_entropy ih_uniformity stat_min stat_max stat_range stat_p10 stat_p90 stat_median "
        "stat_iqr stat_mean stat_mad stat_rmad stat_var - stat_skew stat_kurt",
    ),
    "glcm": (
        "cm_{}_3D_{merging}",
        "joint_avg sum_avg auto_corr joint_var corr clust_tend clust_shade clust_prom contrast diff_avg diff_var "
        "inv_diff inv_diff_norm inv_diff_mom inv_diff_mom_norm inv_var energy joint_max joint_entr sum_entr diff_entr "
        "info_corr1 info_corr2 -",
    ),
    "glrlm": (
        "rlm_{}_3D_{merging}",
        "sre lre lgre hgre srlge srhge lrlge lrhge glnu glnu_norm rlnu rlnu_norm gl_var rl_var rl_entr r_perc",
    ),
    "glszm": (
        "szm_{}_3D",
        "sze lze lgze hgze szlge szhge lzlge lzhge glnu glnu_norm zsnu zsnu_norm gl_var zs_var zs_entr z_perc",
    ),
    "gldm": ("ngl_{}_3D", "lde hde lgce hgce ldlge ldhge hdlge hdhge glnu - dcnu dcnu_norm gl_var dc_var dc_entr -"),
    "ngtdm": ("ngt_{}_3D", "coarseness contrast busyness complexity strength"),
}
# IBSI takes the sample covariance of the phantom's 74 voxels, and the excess kurtosis.
SAMPLE_AXES = ("MajorAxisLength", "MinorAxisLength", "LeastAxisLength")


@pytest.mark.parametrize(("merging", "norm"), [("avg", None), ("comb", "no_weighting")])
def test_the_digital_phantom(real_data, merging, norm):
    table = (real_data / "ibsi/reference_values/ibsi_1_reference_values_digital_phantom.csv").read_text("utf-8-sig")
    references = {row["tag"]: row for row in csv.DictReader(table.splitlines())}
    folder = real_data / "ibsi/ibsi_1_digital_phantom/nifti"
    classes = {kind: [name for name in CLASSES[kind] if name] for kind in TAGS}
    values = extract(
        sitk.ReadImage(folder / "image/phantom.nii.gz"),
        sitk.ReadImage(folder / "mask/mask.nii.gz"),
        {"setting": {"binWidth": 1, "weightingNorm": norm}, "featureClass": classes},
    )
    values["original_firstorder_Kurtosis"] -= 3
    for name in SAMPLE_AXES:
        values[f"original_shape_{name}"] *= math.sqrt(74 / 73)
    met = []
    for kind, (pattern, tags) in TAGS.items():
        for name, tag in zip(CLASSES[kind], tags.split(), strict=True):
            if tag != "-":
                row = references[pattern.format(tag, merging=merging)]
                rounded = float(f"{values[f'original_{kind}_{name}']:.3g}")
                assert rounded == pytest.approx(float(row["reference value"]), abs=float(row["tolerance"])), name
                met.append(name)
    assert len(met) == 105
