"""Input past a limit is refused from its header, with the limit named."""

import os
import struct

import pytest
from pydicom import uid

from lungops.imaging import limits
from lungops.imaging.dicom import tags
from lungops.imaging.outlines import rtstruct
from tests.imaging.phantom import save


def test_file_size(site, phantom):
    path = phantom.write(site.folder)[0]
    os.truncate(path, limits.FILE_BYTES.most + 1)
    assert "over the limit of 2,147,483,648" in site.ingest().file(path).reason


def test_pixels_of_a_slice(site, phantom):
    assert "3,600,000,000 pixels" in site.add(phantom, phantom.slices(Rows=60000, Columns=60000)).scan.reason


def test_voxels_of_an_image(site, phantom):
    path = phantom.write_image(site.folder / "ct.nii")
    with path.open("r+b") as file:
        file.seek(42)
        file.write(struct.pack("<3h", 2000, 2000, 2000))
    site.list("A,ct.nii,")
    assert "8,000,000,000 voxels" in site.ingest().scan.reason


def test_voxels_after_undoing_a_tilt(site, phantom):
    slices = phantom.slices(ImagePositionPatient=lambda z: [9000 * z, 9000 * z, z])
    assert "voxels, over the limit" in site.add(phantom, slices).scan.reason


def test_contour_points_and_extent(site, phantom, monkeypatch):
    vast = [phantom.contour(3, [(0, 0), (0, 1e6), (1e6, 0)])]
    assert "over the limit" in site.add(phantom, outlines=[phantom.rtstruct({"GTV": vast})]).lesion.reason
    monkeypatch.setattr(rtstruct, "CONTOUR_POINTS", limits.CONTOUR_POINTS._replace(most=50))
    assert "contour points, over the limit of 50" in site.add(phantom).lesion.reason


def test_deflated_dicom(site, phantom, monkeypatch):
    monkeypatch.setattr(tags, "INFLATED_BYTES", limits.INFLATED_BYTES._replace(most=2000))
    path = save(phantom.slice(0), site.folder / "ct.dcm", uid.DeflatedExplicitVRLittleEndian)
    assert "once inflated" in site.ingest().file(path).reason


@pytest.mark.parametrize("is_large", [True, False])
def test_xml_size_and_expansion(site, is_large):
    path = site.folder / "boxes.xml"
    path.write_text('<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><annotation>&b;</annotation>')
    if is_large:
        os.truncate(path, limits.XML_BYTES.most + 1)
    assert ("bytes of XML" if is_large else "entities") in site.ingest().file(path).reason
