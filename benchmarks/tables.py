"""CPU time and memory to turn a generated clinical table into five tasks' labels: `python benchmarks/tables.py`."""

import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from lungops.settings.cohorts import CohortSettings
from lungops.settings.tasks import TaskSettings
from lungops.sources.labelling import label_cohort
from lungops.sources.records import CohortRecords

TASKS = [TaskSettings(name=name, train="a") for name in ("stage", "survival_2y", "squamous", "adenocarcinoma", "age")]
HEADER = "Patient ID;Age;Sex;Histology;T stage;N stage;M stage;Survival days;Died;Weight"


def write_table(path: Path, n_rows: int) -> None:
    draw = random.Random(0)
    rows = (
        f"P{number:07};{draw.uniform(40, 90):.2f};{draw.choice('MF')};{draw.choice(['SCC', 'adeno', 'NA'])};"
        f"T{draw.randint(1, 4)};N0;M0;{draw.randrange(3000)};{draw.choice(['yes', 'no'])};{draw.uniform(40, 120):.1f}"
        for number in range(n_rows)
    )
    path.write_text("\n".join([HEADER, *rows]).replace(".", ","))


def main() -> None:
    print("rows of 10 columns  labels  CPU s  peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in (1_000, 10_000, 100_000):
            write_table(Path(folder, "table.csv"), n_rows)
            start = time.process_time()
            records = CohortRecords(CohortSettings(dicom=folder, clinical=Path(folder, "table.csv")), [], [])
            n_labels = sum(
                label.value is not None for task in TASKS for *_, label in label_cohort(task, records, records)
            )
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
            print(f"{n_rows:18,} {n_labels:7,} {time.process_time() - start:6.2f} {peak_mb:8.0f}")


if __name__ == "__main__":
    main()
