"""PyRadiomics' feature names. Each class lists them in the order in which its formulas return them."""

SHAPE = (
    "MeshVolume", "VoxelVolume", "SurfaceArea", "SurfaceVolumeRatio", "Sphericity", "Compactness1", "Compactness2",
    "SphericalDisproportion", "Maximum3DDiameter", "Maximum2DDiameterSlice", "Maximum2DDiameterColumn",
    "Maximum2DDiameterRow", "MajorAxisLength", "MinorAxisLength", "LeastAxisLength", "Elongation", "Flatness",
)  # fmt: skip
SHAPE_2D = (
    "MeshSurface", "PixelSurface", "Perimeter", "PerimeterSurfaceRatio", "Sphericity", "SphericalDisproportion",
    "MaximumDiameter", "MajorAxisLength", "MinorAxisLength", "Elongation",
)  # fmt: skip
FIRST_ORDER = (
    "Energy", "TotalEnergy", "RootMeanSquared", "Entropy", "Uniformity", "Minimum", "Maximum", "Range",
    "10Percentile", "90Percentile", "Median", "InterquartileRange", "Mean", "MeanAbsoluteDeviation",
    "RobustMeanAbsoluteDeviation", "Variance", "StandardDeviation", "Skewness", "Kurtosis",
)  # fmt: skip
GLCM = (
    "JointAverage", "SumAverage", "Autocorrelation", "SumSquares", "Correlation", "ClusterTendency", "ClusterShade",
    "ClusterProminence", "Contrast", "DifferenceAverage", "DifferenceVariance", "Id", "Idn", "Idm", "Idmn",
    "InverseVariance", "JointEnergy", "MaximumProbability", "JointEntropy", "SumEntropy", "DifferenceEntropy",
    "Imc1", "Imc2", "MCC",
)  # fmt: skip
NGTDM = ("Coarseness", "Contrast", "Busyness", "Complexity", "Strength")

# Runs, zones and dependences share sixteen formulas under three sets of names. An empty name is not a feature.
_SIZE_FORMULAS = (
    ("ShortRunEmphasis", "SmallAreaEmphasis", "SmallDependenceEmphasis"),
    ("LongRunEmphasis", "LargeAreaEmphasis", "LargeDependenceEmphasis"),
    ("LowGrayLevelRunEmphasis", "LowGrayLevelZoneEmphasis", "LowGrayLevelEmphasis"),
    ("HighGrayLevelRunEmphasis", "HighGrayLevelZoneEmphasis", "HighGrayLevelEmphasis"),
    ("ShortRunLowGrayLevelEmphasis", "SmallAreaLowGrayLevelEmphasis", "SmallDependenceLowGrayLevelEmphasis"),
    ("ShortRunHighGrayLevelEmphasis", "SmallAreaHighGrayLevelEmphasis", "SmallDependenceHighGrayLevelEmphasis"),
    ("LongRunLowGrayLevelEmphasis", "LargeAreaLowGrayLevelEmphasis", "LargeDependenceLowGrayLevelEmphasis"),
    ("LongRunHighGrayLevelEmphasis", "LargeAreaHighGrayLevelEmphasis", "LargeDependenceHighGrayLevelEmphasis"),
    ("GrayLevelNonUniformity", "GrayLevelNonUniformity", "GrayLevelNonUniformity"),
    ("GrayLevelNonUniformityNormalized", "GrayLevelNonUniformityNormalized", ""),
    ("RunLengthNonUniformity", "SizeZoneNonUniformity", "DependenceNonUniformity"),
    ("RunLengthNonUniformityNormalized", "SizeZoneNonUniformityNormalized", "DependenceNonUniformityNormalized"),
    ("GrayLevelVariance", "GrayLevelVariance", "GrayLevelVariance"),
    ("RunVariance", "ZoneVariance", "DependenceVariance"),
    ("RunEntropy", "ZoneEntropy", "DependenceEntropy"),
    ("RunPercentage", "ZonePercentage", ""),
)
GLRLM, GLSZM, GLDM = zip(*_SIZE_FORMULAS, strict=True)

CLASSES: dict[str, tuple[str, ...]] = {
    "shape": SHAPE,
    "shape2D": SHAPE_2D,
    "firstorder": FIRST_ORDER,
    "glcm": GLCM,
    "gldm": GLDM,
    "glrlm": GLRLM,
    "glszm": GLSZM,
    "ngtdm": NGTDM,
}

ONLY_BY_NAME = frozenset({"Compactness1", "Compactness2", "SphericalDisproportion", "StandardDeviation"})
"""Features that PyRadiomics leaves out unless a parameter file lists them."""

INVARIANT_DESCRIPTORS = (
    "Autocorrelation", "ClusterProminence", "ClusterShade", "Contrast", "Correlation", "DifferenceAverage",
    "DifferenceEntropy", "DifferenceVariance", "Dissimilarity", "Energy", "Entropy", "Homogeneity", "Imc1", "Imc2",
    "InverseDifference", "MCC", "MaximumProbability", "SumAverage", "SumEntropy", "SumSquares", "SumVariance",
)  # fmt: skip
"""The grey-level-invariant descriptors of Löfstedt et al. (2019), in the order of the GLCM3D maps."""


def default_features(feature_class: str) -> tuple[str, ...]:
    """Return what a class yields when no feature is listed, in PyRadiomics' order."""
    names = (name for name in CLASSES[feature_class] if name and name not in ONLY_BY_NAME)
    return tuple(sorted(names, key=lambda name: f"{name}FeatureValue"))
