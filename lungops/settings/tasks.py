"""`[tasks.NAME]`: what is predicted, and from which cohort it is learned."""

from typing import Literal

from lungops.settings.section import Section


class TaskSettings(Section):
    """One task. `Settings` fills in `name` from the table's name."""

    name: str
    train: str
    external: tuple[str, ...] = ()
    column: str | None = None
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    clinical: tuple[str, ...] | None = None
    """Columns known before the scan is read, for the `clinical` baseline. None means the task's default."""

    @property
    def kind(self) -> Literal["classification", "regression"]:
        is_number = self.name == "age" if self.column is None else not self.positive
        return "regression" if is_number else "classification"
