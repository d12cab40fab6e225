"""CSV, TSV and Excel tables as people save them. Every cell stays text, so `007` is not `7`."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lungops.errors import Outage, Rejection
from lungops.settings.tables import TableLayout
from lungops.sources import spellings, workbooks
from lungops.sources.columns import letters

MAX_BYTES = 64 * 2**20
MAX_COLUMNS = 16_384
HEADER_WITHIN_ROWS = 50
SEPARATORS = ",;\t|"
TEXT_COLUMNS = frozenset({"patient_id", "lesion_id", "series_uid", "image", "mask", "lung_mask", "case_id", "method"})
"""Ids and paths, which are never rewritten as numbers."""

_TOTALS = re.compile(r"((grand|sub) ?)?totals?:?|sum:?", re.IGNORECASE)
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))


@dataclass
class Row:
    number: int
    """The line or row number that an editor shows."""
    cells: dict[str, str]
    """Text without outer spaces, under every column. Numbers have a decimal point and no thousands separators."""
    problem: str | None = None
    """Why no cell of the row can be trusted."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Why single cells cannot be trusted, by column."""


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]
    rows: list[Row]


class _Header(NamedTuple):
    origin: str
    """The separator, or the sheet."""
    number: int
    cells: list[str]
    names: list[str]


_Lines = Iterable[tuple[int, list[str]]]


def read_table(path: Path, required: Sequence[str] = (), layout: TableLayout | None = None) -> Table:
    """Read the table under the first row that has the `required` columns, or without any, the first widest row.

    Raises Outage if the file is absent, and Rejection if it cannot be read as a whole.
    """
    layout = layout or TableLayout()
    _check_file(path)
    lines: _Lines
    if path.suffix.lower() in workbooks.SUFFIXES:
        sheets = _chosen_sheets(path, layout)
        headers = _find_headers(path, {name: enumerate(rows, 1) for name, rows in sheets.items()}, required, layout)
        if required and len(headers) > 1:
            names = ", ".join(header.origin for header in headers)
            raise Rejection(f"{path.name} has several sheets that could be the table: {names}. Set `sheet` to one.")
        header, separator = headers[0], None
        lines = enumerate(sheets[header.origin], 1)
    else:
        text = _decode(path, layout.encoding)
        headers = _find_headers(path, {mark: _split(path, text, mark) for mark in SEPARATORS}, required, layout)
        header = max(headers, key=_width)
        lines, separator = _split(path, text, header.origin, strict=True), header.origin
    table = Table(path, _columns(path, header), list(_rows(lines, header)))
    _standardise_numbers(table, layout.decimal, separator)
    return table


def _check_file(path: Path) -> None:
    try:
        with path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
    except OSError as error:
        raise Outage(f"{path} cannot be read: {error.strerror}. Put it back, or correct its path.") from None
    if size > MAX_BYTES:
        raise Rejection(f"{path.name} has {size:,} bytes; the limit for a table is {MAX_BYTES:,}.")


def _chosen_sheets(path: Path, layout: TableLayout) -> dict[str, list[list[str]]]:
    sheets = workbooks.read_sheets(path)
    if layout.sheet is None:
        return sheets
    chosen = {name: rows for name, rows in sheets.items() if spellings.fold(name) == spellings.fold(layout.sheet)}
    if not chosen:
        raise Rejection(f"{path.name} has no sheet '{layout.sheet}'. It has: {', '.join(sheets)}.")
    return chosen


def _decode(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding)
    except UnicodeError:
        raise Rejection(
            f"{path.name} is not {encoding} text. Save it as 'CSV UTF-8', or set the cohort's `encoding`: "
            "'cp1252' for Excel's plain CSV on Windows, 'utf-16' for its Unicode text."
        ) from None


def _split(path: Path, text: str, separator: str, strict: bool = False) -> _Lines:
    reader = csv.reader(io.StringIO(text.lstrip("\ufeff")), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Rejection(f"{path.name}, row {number}: {error}. Check the quotation marks there.") from None


def _find_headers(
    path: Path, readings: dict[str, _Lines], required: Sequence[str], layout: TableLayout
) -> list[_Header]:
    """Return the header of each reading of the file (a separator, or a sheet) that has one."""
    tops = [
        [
            _Header(origin, number, [_clean(cell) for cell in cells], layout.column_names(cells, required))
            for number, cells in islice(lines, HEADER_WITHIN_ROWS)
            if _check_width(path, number, cells)
        ]
        for origin, lines in readings.items()
    ]
    fitting = [[row for row in top if _width(row) and set(required) <= set(row.names)] for top in tops]
    if not any(fitting):
        raise Rejection(_no_header(path, [row for top in tops for row in top], required))
    return [_first_full_row(rows, required) for rows in fitting if rows]


def _check_width(path: Path, number: int, cells: list[str]) -> bool:
    if len(cells) > MAX_COLUMNS:
        raise Rejection(f"{path.name}, row {number} has {len(cells):,} cells; the limit is {MAX_COLUMNS:,}.")
    return bool(cells)


def _first_full_row(rows: list[_Header], required: Sequence[str]) -> _Header:
    """A title has a cell or two, where the header has about as many as the widest row."""
    widest = max(map(_width, rows))
    return next(row for row in rows if _width(row) >= (widest if required else 0.7 * widest))


def _width(header: _Header) -> int:
    return sum(map(bool, header.names))


def _no_header(path: Path, rows: list[_Header], required: Sequence[str]) -> str:
    if not any(map(_width, rows)):
        return f"{path.name} is empty."
    best = max(rows, key=lambda row: (len(set(required) & set(row.names)), _width(row)))
    absent = next(name for name in required if name not in best.names)
    # Only a near miss is quoted: the row may hold data, not headers.
    near = get_close_matches(letters(absent), {letters(cell): cell for cell in best.cells}, n=1, cutoff=0.7)
    hint = "".join(f" Is it '{cell}'?" for cell in best.cells if [letters(cell)] == near)
    return (
        f"{path.name} has no column '{absent}' in its first {HEADER_WITHIN_ROWS} rows.{hint} "
        f'Rename the header, or map it in the cohort: columns = {{ {absent} = "Your header" }}.'
    )


def _columns(path: Path, header: _Header) -> tuple[str, ...]:
    seen: dict[str, str] = {}
    for name, cell in zip(header.names, header.cells, strict=True):
        if name in seen:
            raise Rejection(f"{path.name} has two columns '{name}': '{seen[name]}' and '{cell}'. Rename one.")
        if name:
            seen[name] = cell
    return tuple(seen)


def _rows(lines: _Lines, header: _Header) -> Iterator[Row]:
    width = len(header.names)
    budget = workbooks.MAX_CELLS
    for number, raw in lines:
        cells = [_clean(cell) for cell in raw]
        if number <= header.number or not any(cells) or cells == header.cells:
            continue
        if (budget := budget - width) < 0:
            raise Rejection(f"The table passes the limit of {workbooks.MAX_CELLS:,} cells at row {number:,}.")
        padded = cells + [""] * (width - len(cells))
        row = Row(number, {name: cell for name, cell in zip(header.names, padded, strict=False) if name})
        if any(cells[width:]):
            row.problem = (
                f"Row {number} has {len(cells)} cells under {width} headers. "
                "Put quotation marks around values that hold the separator."
            )
        elif _TOTALS.fullmatch(row.cells.get("patient_id", "")):
            row.problem = f"Row {number} sums up the others. Delete it."
        yield row


def _clean(cell: str) -> str:
    if isinstance(cell, workbooks.StoredNumber):
        return cell
    return (cell if cell.isascii() and "\0" not in cell else cell.translate(_INVISIBLE)).strip()


def _standardise_numbers(table: Table, declared: spellings.DecimalMark | None, separator: str | None) -> None:
    """The decimal mark is the declared one, else the one that the column proves, else the one that the table proves."""
    marked = {
        name: [row for row in table.rows if _may_need_rewriting(row.cells[name])]
        for name in table.columns
        if name not in TEXT_COLUMNS
    }
    proven = {name: spellings.decimal_marks({row.cells[name] for row in rows}) for name, rows in marked.items()}
    overall = set().union(*proven.values())
    for name, rows in marked.items():
        marks = {declared} if declared else proven[name] or overall
        for row in rows:
            _standardise_number(row, name, marks, separator)


def _may_need_rewriting(text: str) -> bool:
    return text[-1:].isdigit() and not text.isdigit() and not isinstance(text, workbooks.StoredNumber)


def _standardise_number(row: Row, name: str, marks: set[spellings.DecimalMark], separator: str | None) -> None:
    text = row.cells[name]
    if not spellings.has_two_readings(text):
        row.cells[name] = spellings.with_decimal_point(text, min(spellings.decimal_marks([text]), default="."))
    elif "." in text and marks != {","} and separator != ";":
        return  # Nothing hints at decimal commas, so this is a plain decimal point.
    elif len(marks) == 1:
        row.cells[name] = spellings.with_decimal_point(text, *marks)
    else:
        row.doubts[name] = f"'{text}' may be a fraction or have a thousands separator. Set the cohort's `decimal`"
