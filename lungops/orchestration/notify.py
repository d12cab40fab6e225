"""Telling people through the Airflow notifier in `[notify]`. Messages leave the lab, so they name no patient."""

import logging
from pkgutil import resolve_name
from typing import Any

from lungops.home import Home
from lungops.settings.file import read_notify_settings
from lungops.settings.notify import Event

log = logging.getLogger(__name__)


def notify(event: Event, message: str, context: Any) -> None:
    """A notifier that fails is logged, and does not fail the night."""
    try:
        settings = read_notify_settings(Home.find().settings_file)
        if settings.notifier and event in settings.on:
            resolve_name(settings.notifier)(**settings.options)({**context, "message": f"lungops: {message}"})
    except Exception:
        log.exception("The notification was not sent. Check [notify] in lungops.toml.")


def on_failure(context: Any) -> None:
    task = context["ti"]
    if task.task_id == "check_gates":
        notify("closed_gate", "validation stopped a task's training; see the page 'Checks and shifts'.", context)
    else:
        notify("failure", f"the task {task.task_id} of {task.dag_id} failed, and the night has stopped.", context)
