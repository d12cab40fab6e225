"""Starting and stopping a home's Airflow: the API server with the UI, the scheduler and the DAG processor."""

from __future__ import annotations

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from lungops.errors import LungopsError, Outage
from lungops.home import Home
from lungops.orchestration.client import AirflowClient
from lungops.orchestration.environment import BROKER_VARIABLE, USER, admin_password, airflow_environment
from lungops.orchestration.layout import DEVICES, dag_id, pool_name
from lungops.processes import end_recorded, record
from lungops.stages.names import Stage
from lungops.stages.runner import MAX_BATCHES

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8080
SECONDS_TO_START = 600
AIRFLOW = (sys.executable, "-m", "airflow")


@dataclass
class Services:
    home: Home
    address: str
    environment: dict[str, str]
    client: AirflowClient
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def log(self, name: str) -> Path:
        return self.home.state("airflow") / f"{name}.log"

    def launch(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        with self.log(name).open("wb") as log:
            process = subprocess.Popen(
                [*AIRFLOW, name, *arguments],
                env=self.environment,
                cwd=self.home.state("airflow"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                umask=0o077,
                start_new_session=True,
            )
        record(self.home, process.pid, "airflow")
        return process

    def wait_until(self, condition: Callable[[], object], seconds: float = float("inf")) -> None:
        """Raise if a service ends, or the time runs out, before the condition holds."""
        deadline = time.monotonic() + seconds
        while True:
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise Outage(f"Airflow's {name} has stopped. Its log is {self.log(name)}.")
            if condition():
                return
            if time.monotonic() > deadline:
                raise Outage(f"Airflow did not start in {seconds:.0f} s. Its logs are in {self.log('').parent}.")
            time.sleep(1)


@contextmanager
def running_airflow(home: Home, host: str = LOOPBACK, port: int | None = None) -> Iterator[Services]:
    """Run Airflow for the length of the block. Without a port it takes 8080, or a free one if that is in use."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home.state("airflow") / "up.lock", timeout=0))
        except Timeout:
            raise LungopsError(f"Airflow already runs for {home.path}. `lungops down` stops it.") from None
        end_recorded(home, "airflow")
        stack.callback(end_recorded, home, "airflow")
        port = _free_port(host, port)
        address = f"http://{LOOPBACK if host == '0.0.0.0' else host}:{port}"
        client = AirflowClient(address, USER, admin_password(home))
        services = Services(home, address, airflow_environment(home, address), client)
        _start(services, host, port)
        yield services


def _start(services: Services, host: str, port: int) -> None:
    if services.launch("db", "migrate").wait():
        raise Outage(f"Airflow could not set up its database. The log is {services.log('db')}.")
    services.processes = {
        "api-server": services.launch("api-server", "--host", host, "--port", str(port)),
        "scheduler": services.launch("scheduler", "--skip-serve-logs"),
        "dag-processor": services.launch("dag-processor"),
    }
    client = services.client
    services.wait_until(client.has_scheduler, SECONDS_TO_START)
    # A batch uses all cores of its machine. A Celery worker takes one at a time, so there the workers are the limit.
    slots = MAX_BATCHES if services.environment.get(BROKER_VARIABLE) else 1
    client.set_pools({pool_name(device): slots for device in DEVICES})
    services.wait_until(lambda: set(map(dag_id, Stage)) <= client.dag_ids(), SECONDS_TO_START)


def _free_port(host: str, wanted: int | None) -> int:
    for port in (wanted,) if wanted else (USUAL_PORT, 0):
        try:
            with socket.create_server((host, port)) as probe:
                return probe.getsockname()[1]
        except OSError as error:
            cause = error.strerror
    raise LungopsError(f"Airflow cannot listen on {host}:{wanted or USUAL_PORT}: {cause}. Choose another with --port.")
