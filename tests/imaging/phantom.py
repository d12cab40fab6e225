"""A generated CT with a known lesion, written as DICOM, outlines or image files in whatever way a test asks for."""

import random
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.pixels import pack_bits
from skimage.measure import find_contours

SHAPE = (10, 26, 34)


def uid_of(*names):
    return uid.generate_uid(entropy_srcs=[repr(names)])


def item(**values):
    dataset = Dataset()
    dataset.update({keyword: value for keyword, value in values.items() if value is not None})
    return dataset


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def save(dataset, path, syntax=uid.ExplicitVRLittleEndian):
    if not getattr(dataset, "file_meta", None):
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def lopsided_lesion(shape=SHAPE):
    """Off-centre, and unlike itself under every flip and swap."""
    mask = np.zeros(shape, bool)
    mask[2:6, 5:11, 18:27] = True
    mask[4:7, 11:16, 18:21] = True
    return mask


@dataclass
class Phantom:
    """`axes` are the slice normal, the way down a column and the way along a row; `spacing` is in the same order."""

    patient: str = "P1"
    series: str = "ct"
    spacing: tuple = (2.5, 0.9, 0.7)
    origin: tuple = (-31.5, 12.25, -140.0)
    axes: np.ndarray = field(default_factory=lambda: np.eye(3)[::-1])
    tilt_degrees: float = 0
    mask: np.ndarray = field(default_factory=lopsided_lesion)
    seed: int = 0

    def __post_init__(self):
        z, y, x = np.indices(self.mask.shape)
        noise = np.random.default_rng(self.seed).integers(-20, 20, self.mask.shape)
        self.hu = (np.where(self.mask, 20, -800) + 9 * z + 3 * y - 2 * x + noise).astype(np.int16)
        self.steps = self.axes * np.array(self.spacing)[:, None]
        self.steps[0] += self.axes[1] * self.spacing[0] * np.tan(np.radians(self.tilt_degrees))
        self.series_uid, self.frame_uid = uid_of(self.patient, self.series), uid_of(self.patient, "frame")

    def position(self, index):
        return self.origin + np.asarray(index) @ self.steps

    def sop_uid(self, z):
        return uid_of(self.patient, self.series, self.seed, int(z))

    def with_mask(self, mask):
        """The same pixels with another outline."""
        other = replace(self, mask=mask)
        other.hu = self.hu
        return other

    def assert_matches(self, lesion, mm=1e-3, share=1e-6, hu=1e-3):
        assert lesion.status == "ready", lesion.reason
        centroid = (lesion.centroid_x_mm, lesion.centroid_y_mm, lesion.centroid_z_mm)
        assert centroid == pytest.approx(self.position(np.argwhere(self.mask).mean(0)), abs=mm)
        assert lesion.volume_mm3 == pytest.approx(self.mask.sum() * np.prod(self.spacing), rel=max(share, 1e-4))
        assert lesion.mean_hu == pytest.approx(self.hu[self.mask].mean(), abs=hu)

    def _about(self, sop_class, modality, name):
        return item(
            SOPClassUID=sop_class,
            SOPInstanceUID=uid_of(self.patient, self.series, name),
            Modality=modality,
            PatientID=self.patient,
            PatientName="Hidden^Name",
            PatientBirthDate="19310203",
            StudyInstanceUID=uid_of(self.patient),
            SeriesInstanceUID=self.series_uid if modality == "CT" else uid_of(self.patient, name),
            FrameOfReferenceUID=self.frame_uid,
        )

    def _pixels(self, dataset, data, bits=16):
        dataset.Rows, dataset.Columns = self.mask.shape[1:]
        dataset.update(item(SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2", PixelData=data))
        dataset.update(item(BitsAllocated=bits, BitsStored=bits, HighBit=bits - 1, PixelRepresentation=int(bits == 16)))

    def _plane(self, z):
        return item(
            ImagePositionPatient=decimals(self.position([z, 0, 0])),
            ImageOrientationPatient=decimals(self.axes[:0:-1]),
            PixelSpacing=decimals(self.spacing[1:]),
        )

    def _groups(self, z, **measures):
        plane = self._plane(z)
        return item(
            PlanePositionSequence=[item(ImagePositionPatient=plane.ImagePositionPatient)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=plane.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=plane.PixelSpacing, **measures)],
        )

    def slice(self, z, slope=1, intercept=-1024, **tags):
        dataset = self._about(uid.CTImageStorage, "CT", z)
        dataset.update(self._plane(z))
        self._pixels(dataset, np.round((self.hu[z] - intercept) / slope).astype("<i2").tobytes())
        defaults = {"SOPInstanceUID": self.sop_uid(z), "InstanceNumber": z + 1, "AcquisitionNumber": 1}
        defaults |= {
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "RescaleSlope": slope,
            "RescaleIntercept": intercept,
        }
        dataset.update(item(**defaults | tags))
        return dataset

    def slices(self, **tags):
        """A tag's value may be a function of the slice's index."""
        return [
            self.slice(z, **{keyword: value(z) if callable(value) else value for keyword, value in tags.items()})
            for z in range(len(self.hu))
        ]

    def enhanced(self, order):
        dataset = self._about(uid.EnhancedCTImageStorage, "CT", "enhanced")
        self._pixels(dataset, b"".join((self.hu[z] + 100 * z).astype("<i2").tobytes() for z in order))
        dataset.NumberOfFrames = len(order)
        dataset.SharedFunctionalGroupsSequence = [item(CTTableDynamicsSequence=[item(SpiralPitchFactor=1.2)])]
        dataset.PerFrameFunctionalGroupsSequence = [self._groups(z, SliceThickness=3) for z in order]
        for z, groups in zip(order, dataset.PerFrameFunctionalGroupsSequence, strict=True):
            groups.CTExposureSequence = [item(XRayTubeCurrentInmA=100.0 + z)]
            groups.PixelValueTransformationSequence = [
                item(RescaleSlope=1, RescaleIntercept=-100 * z, RescaleType="HU")
            ]
        return dataset

    def contour(self, z, points, kind="CLOSED_PLANAR"):
        return item(
            ContourImageSequence=[item(ReferencedSOPInstanceUID=self.sop_uid(z))],
            ContourGeometricType=kind,
            ContourData=decimals(self.position([[z, *point] for point in points])),
        )

    def contours(self, mask=None):
        planes = enumerate(np.pad(self.mask if mask is None else mask, ((0, 0), (1, 1), (1, 1))))
        return [self.contour(z, line[:-1] - 1) for z, plane in planes for line in find_contours(plane, 0.5)]

    def rtstruct(self, rois=None):
        """`rois` has the contours by name."""
        rois = list(enumerate((rois or {"GTV-1": self.contours()}).items(), 3))
        dataset = self._about(uid.RTStructureSetStorage, "RTSTRUCT", "rtstruct")
        study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=self.series_uid)])
        dataset.ReferencedFrameOfReferenceSequence = [item(RTReferencedStudySequence=[study])]
        dataset.StructureSetROISequence = [
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=self.frame_uid)
            for number, (name, _) in rois
        ]
        dataset.ROIContourSequence = [
            item(ReferencedROINumber=number, ContourSequence=contours or None) for number, (_, contours) in rois
        ]
        return dataset

    def seg(self, segments=None, order=None, is_sparse=True, name="seg"):
        """`segments` has the masks by label."""
        segments = list(enumerate((segments or {"Tumor": self.mask}).items(), 1))
        frames = [
            (number, z, mask[z])
            for number, (_, mask) in segments
            for z in order or range(len(mask))
            if mask[z].any() or not is_sparse
        ]
        dataset = self._about(uid.SegmentationStorage, "SEG", name)
        self._pixels(dataset, pack_bits(np.array([pixels for *_, pixels in frames], np.uint8).ravel()), bits=1)
        dataset.update(item(NumberOfFrames=len(frames), SegmentationType="BINARY"))
        dataset.ReferencedSeriesSequence = [item(SeriesInstanceUID=self.series_uid)]
        dataset.SegmentSequence = [item(SegmentNumber=number, SegmentLabel=label) for number, (label, _) in segments]
        dataset.PerFrameFunctionalGroupsSequence = [
            self._groups(z, SpacingBetweenSlices=f"{self.spacing[0]:.6f}") for _, z, _ in frames
        ]
        for (number, z, _), groups in zip(frames, dataset.PerFrameFunctionalGroupsSequence, strict=True):
            groups.SegmentIdentificationSequence = [item(ReferencedSegmentNumber=number)]
            source = item(ReferencedSOPInstanceUID=self.sop_uid(z))
            groups.DerivationImageSequence = [item(SourceImageSequence=[source])]
        return dataset

    def write(self, folder, slices=None, outlines=None):
        """Write the slices under shuffled names, and the outlines beside them. Returns the slices' paths in order."""
        slices = self.slices() if slices is None else slices
        names = random.Random(self.seed).sample(range(100, 1000), len(slices))
        for number, outline in enumerate([self.rtstruct()] if outlines is None else outlines):
            save(outline, folder / self.patient / f"{self.series}-outline-{number}.dcm", uid.ImplicitVRLittleEndian)
        return [
            save(dataset, folder / self.patient / self.series / f"{name}.dcm")
            for name, dataset in zip(names, slices, strict=True)
        ]

    def write_image(self, path, values=None):
        values = self.hu if values is None else values
        image = sitk.GetImageFromArray(values.astype(np.uint8) if values.dtype == bool else values)
        image.SetSpacing(self.spacing[::-1])
        image.SetOrigin(self.origin)
        image.SetDirection(self.axes[::-1].T.ravel().tolist())
        path.parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, path)
        return path


def regridded(phantom, way):
    """The same lesion in patient space, on another grid."""
    axes, spacing, mask, corner = phantom.axes, np.array(phantom.spacing), phantom.mask, np.zeros(3)
    if way == "cropped":
        mask, corner = mask[1:8, 4:, 15:], (1, 4, 15)
    elif way == "flipped":
        mask, corner, axes = mask[::-1, :, ::-1], (9, 0, 33), axes * [[-1], [1], [-1]]
    elif way == "finer":
        mask, corner, spacing = mask.repeat(3, 0).repeat(2, 1).repeat(2, 2), (-1 / 3, -0.25, -0.25), spacing / (3, 2, 2)
    elif way == "coronal":
        mask, axes, spacing = mask.transpose(1, 0, 2), axes[[1, 0, 2]], spacing[[1, 0, 2]]
    return Phantom(phantom.patient, "ct", tuple(spacing), tuple(phantom.position(corner)), axes, mask=mask)
