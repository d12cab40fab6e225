"""Wall time of whole stages on the real crop cohorts, by the command line and through Airflow.

    LUNGOPS_TEST_DATA=... uv run python benchmarks/night.py [extract] [night]

`extract` times the extract stage with each radiomics engine, database writes included. `night` times a first and a
quiet night on the LUNA nodules through each interface. Compiled code is cached beforehand.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lungops.home import Home
from lungops.stages.runner import run_night
from lungops.warehouse.connect import private_server

DATA = Path(os.environ["LUNGOPS_TEST_DATA"])
COHORTS = {
    "luna-nodules": f'[cohorts.luna]\nmanifest = "{DATA}/luna-nodules/nodules.csv"\n',
    "nsclc-tumours": "".join(
        f'[cohorts.{name}]\nmanifest = "{DATA}/nsclc-tumours/{name}/patients.csv"\n' for name in ("lung1", "lung2")
    ),
}
TASK = '[tasks.malignancy]\ncolumn = "diagnosis"\npositive = ["Malign"]\nnegative = ["Benign"]\ntrain = "luna"\n'


@contextmanager
def new_home(settings: str) -> Iterator[Home]:
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        home.settings_file.write_text(settings)
        try:
            yield home
        finally:
            private_server(home).stop()


def time_extract() -> None:
    for cohort, settings in COHORTS.items():
        with new_home(settings) as home:
            for engine in ("lungops", "pyradiomics"):
                home.settings_file.write_text(f'{settings}[features]\nradiomics_engine = "{engine}"\n')
                stage = run_night(Home(home.path), until="extract")[-1]
                print(f"{cohort:14} {engine:12} {stage.n_computed} lesions {stage.seconds:7.1f} s", flush=True)


def time_nights() -> None:
    best = "SELECT feature_set, head, score FROM leaderboard WHERE metric = 'auc' ORDER BY 1, 2"
    for command in (["run"], ["up", "--once"]):
        with new_home(COHORTS["luna-nodules"] + TASK) as home:
            for night in ("first", "quiet"):
                start = time.monotonic()
                _lungops(home, *command)
                print(f"== lungops {' '.join(command)}, {night} night: {time.monotonic() - start:.1f} s", flush=True)
            _lungops(home, "sql", best)


def _lungops(home: Home, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "lungops", *arguments, "--home", home.path], check=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("extract", "night"):
        {"extract": time_extract, "night": time_nights}[name]()
