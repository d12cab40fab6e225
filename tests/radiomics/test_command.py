import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

import lungops.radiomics
from lungops.cli.radiomics import commands
from lungops.errors import LungopsError
from lungops.radiomics import extract
from tests.radiomics.oracle import lesion


@pytest.fixture
def files(tmp_path):
    paths = [str(tmp_path / name) for name in ("image.nrrd", "mask.nrrd")]
    for image, path in zip(lesion(), paths, strict=True):
        sitk.WriteImage(image, path)
    return paths


def run(*arguments):
    return CliRunner().invoke(commands, arguments, catch_exceptions=False)


def test_csv_holds_the_default_features_in_full(files):
    rows = csv.DictReader(run(*files).stdout.splitlines())
    assert {row["feature"]: float(row["value"]) for row in rows} == extract(*lesion())


def test_json_with_a_parameter_file_and_a_label(files, tmp_path):
    sitk.WriteImage(lesion()[1] * 7, files[1])
    (tmp_path / "p.yaml").write_text("featureClass: {firstorder: [Mean], shape2D: }")
    result = run(*files, "--param", str(tmp_path / "p.yaml"), "--label", "7", "--json")
    assert json.loads(result.stdout) == {"original_firstorder_Mean": extract(*lesion())["original_firstorder_Mean"]}
    assert "shape2D is left out" in result.stderr


def test_a_named_set(files):
    assert len(json.loads(run(*files, "--set", "radiomics-filtered-2d", "--json").stdout)) == 1032
    with pytest.raises(LungopsError, match="Did you mean 'radiomics-3d'"):
        run(*files, "--set", "radiomic-3d")


def test_a_cut_file_is_named_and_not_measured(files, tmp_path):
    cut = tmp_path / "cut.nii"
    sitk.WriteImage(lesion()[0], cut)
    cut.write_bytes(cut.read_bytes()[:5000])
    with pytest.raises(LungopsError, match=r"cut\.nii: It is not a whole"):
        run(str(cut), files[1])


def test_compiled_code_is_cached_where_neither_the_install_nor_the_home_is_writable(tmp_path):
    """Files stand where the cache folders would be made, which stops root too."""
    shutil.copy(Path(lungops.radiomics.__file__).with_name("firstorder.py"), tmp_path / "installed.py")
    for blocked in ("__pycache__", "home"):
        (tmp_path / blocked).touch()
    code = (
        "import numpy; from installed import _histogram_features as kernel; kernel(numpy.arange(3), 3); "
        "print(sum(kernel.stats.cache_hits.values()))"
    )
    environment = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path), "PATH": os.defpath}
    hits = [subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment) for _ in range(2)]
    assert [int(count) for count in hits] == [0, 1]
