"""CPU time a slice for headers, volume and hash, beside med-imagetools and plain pydicom, on real CT series.

    uv run --with med-imagetools python benchmarks/ingest.py FOLDER...

Each folder holds the slices of one series. By default they are the whole CTs under LUNGOPS_TEST_DATA.
"""

import hashlib
import io
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pydicom

from lungops.imaging.dicom.slices import Slice
from lungops.imaging.dicom.stacks import split_series
from lungops.imaging.dicom.volumes import lay_out, read_volume
from lungops.imaging.headers import read_header

REPEATS = 5
REAL_SETS = ("lung1-001", "lidc-0001", "petctdx-a0002", "ibsi")


def with_lungops(folder):
    slices = []
    for path in folder.glob("*.dcm"):
        header = read_header(path)
        slices += [Slice(path, path.name, header.sop_uid, **frame) for frame in header.details["frames"]]
    (stack,) = split_series(slices)
    hu = read_volume(lay_out(stack.slices)).hu
    hashlib.sha256(hu.data).digest()
    return hu


def with_pydicom(folder):
    images = sorted(map(pydicom.dcmread, folder.glob("*.dcm")), key=lambda image: float(image.ImagePositionPatient[2]))
    hu = np.stack([image.pixel_array.astype(np.int16) + np.int16(image.RescaleIntercept) for image in images])
    hashlib.sha256(hu.data).digest()
    return hu


def with_imagetools(folder):
    """Its crawl and its reader. It computes no hash, and none is added."""
    import SimpleITK as sitk
    from imgtools.dicom.crawl.parse_dicoms import parse_dicom_dir
    from imgtools.io.readers import read_dicom_series

    with tempfile.TemporaryDirectory() as output, redirect_stderr(io.StringIO()):
        parse_dicom_dir(folder, output, n_jobs=1)
    return sitk.GetArrayFromImage(read_dicom_series(str(folder))[0])


def real_series():
    root = Path(os.environ["LUNGOPS_TEST_DATA"])
    sizes = Counter(path.parent for name in REAL_SETS for path in sorted((root / name).rglob("*.dcm")))
    return [folder for folder, size in sizes.items() if size > 1]


def main():
    os.environ |= {"IMGTOOLS_LOG_LEVEL": "ERROR", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}
    readers = {"lungops": with_lungops, "pydicom": with_pydicom, "med-imagetools": with_imagetools}
    print(f"CPU ms a slice, best of {REPEATS}:", *readers, "ratio to med-imagetools", sep=" | ")
    for folder in [Path(name) for name in sys.argv[1:]] or real_series():
        times = dict.fromkeys(readers, np.inf)
        for repeat in range(REPEATS):
            for name, read in readers.items():
                start = time.process_time()
                hu = read(folder)
                times[name] = min(times[name], (time.process_time() - start) * 1000 / len(hu))
                if not repeat:
                    assert np.array_equal(np.maximum(hu, -1024), with_lungops(folder)), f"{name} read other values"
        ratio = times["lungops"] / times["med-imagetools"]
        print(f"{folder.name[-28:]} {hu.shape}", *(f"{ms:.2f}" for ms in times.values()), f"{ratio:.2f}", sep=" | ")


if __name__ == "__main__":
    main()
