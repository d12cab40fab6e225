"""Small homes of generated DICOM, and the command line as a user runs it."""

import csv
import io
import os
import subprocess
import sys

from lungops.demo.cohort import SETTINGS, plan_patients, write_patient, write_tables

SMALL_SETTINGS = "workers = 1\n" + SETTINGS.replace('"logistic", "random-forest", "catboost"', '"logistic"')
LUNGOPS = (sys.executable, "-m", "lungops")


def write_small_home(folder, n_train=40, n_external=6):
    """Write the demo's cohort at a smaller size, and return its patients."""
    patients = plan_patients(folder, {"site_a": n_train, "site_b": n_external})
    write_tables((patient, write_patient(patient)) for patient in patients)
    (folder / "lungops.toml").write_text(SMALL_SETTINGS)
    return patients


def lungops(*arguments, env=None, status=0):
    command = [*LUNGOPS, *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=1200)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def query(home, text, env=None):
    return list(csv.DictReader(io.StringIO(lungops("sql", text, "--csv", "--home", home, env=env).stdout)))
