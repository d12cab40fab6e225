"""`[notify]`: whom Airflow tells about a night."""

from typing import Any, Literal

from pydantic import Field

from lungops.settings.section import Section

Event = Literal["failure", "closed_gate", "new_flags"]


class NotifySettings(Section):
    notifier: str | None = None
    """Import path of an Airflow notifier, such as `airflow.providers.smtp.notifications.smtp.SmtpNotifier`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Its arguments. `{{ message }}` in them becomes one line that names no patient."""
    on: tuple[Event, ...] = ("failure", "closed_gate", "new_flags")
    """The events that are sent."""
