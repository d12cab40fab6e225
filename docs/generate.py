"""Writes settings.md from the settings' docstrings and dictionary.md from the views' comments.

Run `uv run python docs/generate.py` after changing either. A test fails while the pages are out of date.
"""

import json
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from lungops.settings.file import Settings
from lungops.warehouse.database import Database
from lungops.warehouse.migrate import migrate
from lungops.warehouse.server import PrivateServer

NOTE = "<!-- Written by docs/generate.py. -->"
SETTINGS_INTRODUCTION = """`lungops.toml` is read anew by every command and task. Paths are relative to the file, and \
an unknown key is an error. Every section but `cohorts` is optional."""
DICTIONARY_INTRODUCTION = """The views of the [warehouse](warehouse.md), as the view `dictionary` lists them. \
A missing value is NULL."""


def settings_page() -> str:
    return _page("Settings", SETTINGS_INTRODUCTION, list(_settings_tables(Settings, "")))


def _settings_tables(section: type[BaseModel], path: str, default: Any = None) -> Iterator[str]:
    fields = {key: field for key, field in section.model_fields.items() if key != "name"}
    inner = {key: found for key, field in fields.items() if (found := _section(field))}
    yield _keys({key: field for key, field in fields.items() if key not in inner}, default)
    for key, found in inner.items():
        field = fields[key]
        inner_path = f"{path}{key}{'.NAME' * (get_origin(field.annotation) is dict)}"
        yield f"## `[{inner_path}]`"
        if field.description:
            yield " ".join(field.description.split())
        yield from _settings_tables(found, f"{inner_path}.", field.default)


def dictionary_page(db: Database) -> str:
    parts = []
    rows = db.rows('SELECT * FROM dictionary ORDER BY view_name COLLATE "C", position')
    for (view, comment), columns in groupby(rows, lambda row: (row.view_name, row.view_comment)):
        lines = [(f"`{column.column_name}`", column.data_type, column.column_comment) for column in columns]
        parts += [f"## `{view}`", comment, _table(("Column", "Type", "Holds"), lines)]
    return _page("Data dictionary", DICTIONARY_INTRODUCTION, parts)


def _section(field: FieldInfo) -> type[BaseModel] | None:
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _keys(fields: dict[str, FieldInfo], default: Any) -> str:
    if undescribed := [key for key, field in fields.items() if not field.description]:
        raise ValueError(f"These settings need a docstring: {undescribed}")
    rows = [
        (f"`{key}`", _default(field, getattr(default, key, None)), str(field.description))
        for key, field in fields.items()
    ]
    return _table(("Key", "Default", "Meaning"), rows)


def _default(field: FieldInfo, value: Any) -> str:
    """`value` is that of the table's own default, where it has one."""
    if value is None and field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True) if value is None else value
    return "" if value is None or value in ((), {}, "") else f"`{json.dumps(value, default=str)}`"


def _table(heading: tuple[str, ...], rows: list[tuple[str, str, str]]) -> str:
    lines = [heading, ("---",) * len(heading), *rows]
    return "\n".join("| " + " | ".join(" ".join(c.split()).replace("|", r"\|") for c in line) + " |" for line in lines)


def _page(title: str, introduction: str, parts: list[str]) -> str:
    return "\n\n".join([f"# {title}", NOTE, introduction, *parts]) + "\n"


def main() -> None:
    Path(__file__).with_name("settings.md").write_text(settings_page(), encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        server = PrivateServer(Path(folder))
        try:
            db = Database.at(server.start())
            migrate(db)
            Path(__file__).with_name("dictionary.md").write_text(dictionary_page(db), encoding="utf-8")
        finally:
            server.stop()


if __name__ == "__main__":
    main()
