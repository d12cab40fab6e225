import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest

from lungops.processes import end_trees


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "The wait ran out."
            time.sleep(0.2)
        return result

    return wait


@pytest.fixture(scope="session")
def in_background():
    @contextmanager
    def start(command, **options):
        process = subprocess.Popen(list(map(str, command)), text=True, **options)
        try:
            yield process
        finally:
            if process.poll() is None:
                end_trees([psutil.Process(process.pid)])

    return start
