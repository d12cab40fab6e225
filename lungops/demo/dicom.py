"""Writing a phantom as a CT series with an RTSTRUCT or a SEG."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from lungops.demo.phantom import PIXEL_MM, Phantom

MAKER = "lungops (generated)"
TUMOR = "GTV-1"


def write_ct(folder: Path, patient_id: str, phantom: Phantom, without: Collection[str] = ()) -> list[Dataset]:
    """Write one file a slice, leaving out the tags whose keywords are in `without`, and return the slices."""
    folder.mkdir(parents=True, exist_ok=True)
    slices = list(_slices(patient_id, phantom, without))
    for image in slices:
        image.save_as(folder / f"ct-{image.InstanceNumber:03}.dcm", enforce_file_format=True)
    return slices


def write_rtstruct(path: Path, slices: list[Dataset], phantom: Phantom, name: str = TUMOR) -> None:
    first = slices[0]
    images = [_item(ReferencedSOPClassUID=s.SOPClassUID, ReferencedSOPInstanceUID=s.SOPInstanceUID) for s in slices]
    series = _item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=images)
    study = _item(ReferencedSOPInstanceUID=first.StudyInstanceUID, RTReferencedSeriesSequence=[series])
    contours = [
        _item(
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(points),
            ContourData=points.round(3).ravel().tolist(),
        )
        for points in phantom.contours()
    ]
    frame = first.FrameOfReferenceUID
    _instance(
        first.PatientID,
        uid.RTStructureSetStorage,
        "RTSTRUCT",
        StructureSetLabel="Generated",
        ReferencedFrameOfReferenceSequence=[_item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
        StructureSetROISequence=[_item(ROINumber=1, ROIName=name, ReferencedFrameOfReferenceUID=frame)],
        ROIContourSequence=[_item(ReferencedROINumber=1, ContourSequence=contours)],
    ).save_as(path, enforce_file_format=True)


def write_seg(path: Path, slices: list[Dataset], phantom: Phantom) -> None:
    from highdicom import seg
    from pydicom.sr.codedict import codes

    segment = seg.SegmentDescription(1, TUMOR, codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Nodule, "MANUAL")
    patient_id = slices[0].PatientID
    seg.Segmentation(
        slices,
        phantom.mask(),
        "BINARY",
        [segment],
        series_instance_uid=_uid(patient_id, "SEG"),
        series_number=2,
        sop_instance_uid=_uid(patient_id, "SEG", 0),
        instance_number=1,
        manufacturer=MAKER,
        manufacturer_model_name="demo",
        software_versions="1",
        device_serial_number="0",
    ).save_as(path)


def _slices(patient_id: str, phantom: Phantom, without: Collection[str]) -> Iterator[Dataset]:
    protocol = phantom.protocol
    acquisition = {
        "XRayTubeCurrent": protocol.tube_current_ma,
        "SpiralPitchFactor": protocol.pitch,
        "SliceThickness": protocol.thickness_mm,
        "KVP": 120,
        "ConvolutionKernel": "STANDARD",
    }
    for number, (z, hu) in enumerate(zip(phantom.protocol.z_mm, phantom.hu, strict=True), start=1):
        image = _instance(
            patient_id,
            uid.CTImageStorage,
            "CT",
            number,
            ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
            FrameOfReferenceUID=_uid(patient_id, "frame"),
            ImagePositionPatient=[0, 0, float(z)],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=[PIXEL_MM, PIXEL_MM],
            RescaleSlope=1,
            RescaleIntercept=0,
            **{keyword: value for keyword, value in acquisition.items() if keyword not in without},
        )
        image.set_pixel_data(hu, "MONOCHROME2", 16, generate_instance_uid=False)
        yield image


def _instance(patient_id: str, sop_class: uid.UID, modality: str, number: int = 0, **tags: Any) -> Dataset:
    blank = ("PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime")
    dataset = _item(
        SOPClassUID=sop_class,
        SOPInstanceUID=_uid(patient_id, modality, number),
        StudyInstanceUID=_uid(patient_id),
        SeriesInstanceUID=_uid(patient_id, modality),
        SeriesDescription="Generated, no patient",
        InstanceNumber=number,
        Modality=modality,
        Manufacturer=MAKER,
        PatientID=patient_id,
        **dict.fromkeys(blank),
        **tags,
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _item(**tags: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return dataset


def _uid(*parts: object) -> uid.UID:
    return uid.generate_uid(entropy_srcs=["lungops demo", repr(parts)])
