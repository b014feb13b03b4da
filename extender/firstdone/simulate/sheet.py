"""A table from a CSV file, as spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from firstdone.kube.keys import PREFIX
from firstdone.kube.quantities import BadValueError, quoted

LARGEST_FILE = 16 * 2**20
# Room for a title and notes above the header.
HEADER_WITHIN_ROWS = 50
DELIMITERS = ",;\t|"

# 25,49 and 1.025,5 can only have a decimal comma. 4,918 could be either, and so could 4.918.
_DECIMAL_COMMA = re.compile(
    r"(?![1-9]\d{0,2},\d{3}(\D|$))(\d+|[1-9]\d{0,2}([.\s]\d{3})+),\d+(e[+-]?\d+)?[^\d,.]*", re.IGNORECASE
)
_EITHER_COMMA = re.compile(r"[1-9]\d{0,2},\d{3}[^\d,.]*")
_EITHER_POINT = re.compile(r"[1-9]\d{0,2}\.\d{3}[^\d,.]*")


@dataclass(frozen=True)
class Sheet:
    """The cells of a CSV file as text, with enough of its layout to point at one in a message."""

    delimiter: str
    # The headings as they were typed, by column name.
    headings: dict[str, str]
    # The cells that are not blank, by row number and column name.
    rows: dict[int, dict[str, str]]

    def where(self, row: int, column: str) -> str:
        return f"row {row}, column {self.headings.get(column, column)}"

    def use_decimal_points(self, column: str) -> None:
        """Rewrite a column that has decimal commas, refusing a cell that could be read two ways."""
        cells = {row: cells[column] for row, cells in self.rows.items() if column in cells}
        has_commas = any(_DECIMAL_COMMA.fullmatch(cell) for cell in cells.values())
        has_points = not has_commas and (self.delimiter == "," or any("." in cell for cell in cells.values()))
        # Semicolons are what spreadsheets write where a point groups thousands.
        points_may_group = has_commas or (
            self.delimiter == ";" and all(_EITHER_POINT.fullmatch(c) for c in cells.values() if "." in c)
        )
        for row, cell in cells.items():
            either_comma = _EITHER_COMMA.fullmatch(cell)
            if _DECIMAL_COMMA.fullmatch(cell) or (has_commas and either_comma):
                self.rows[row][column] = re.sub(r"[.\s]", "", cell).replace(",", ".")
            elif (either_comma and not has_points) or (points_may_group and _EITHER_POINT.fullmatch(cell)):
                raise BadValueError(
                    f"{self.where(row, column)} is {quoted(cell)}: the mark could be a decimal or group "
                    "thousands; leave out grouping, or add a 0 to the decimals"
                )


def read_sheet(
    path: Path, data: bytes | None, *, required: Collection[str], other_names: Mapping[str, Sequence[str]]
) -> Sheet:
    """The header is the first row that names the `required` columns. `data` saves reading the file."""
    text = _text(path, data)
    # `csv.Sniffer` gives up on a title above the header, and a title may hold a column's other name.
    for names, delimiter in product(({}, other_names), DELIMITERS):
        records = _records(text, delimiter)
        for _, header in islice(records, HEADER_WITHIN_ROWS):
            if set(required) <= set(_column_names(header, names)):
                return _sheet(header, _column_names(header, other_names), records, delimiter)
    raise BadValueError(
        f"no row names the column {' and '.join(required)}; start with a header such as "
        "name,arrival_s,model,model_size,tokens"
    )


def _text(path: Path, data: bytes | None) -> str:
    try:
        if data is None:
            with path.open("rb") as file:
                data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise BadValueError(f"it is over the limit of {LARGEST_FILE // 2**20} MiB")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise BadValueError(f"cannot read it: {error.strerror}") from None
    except UnicodeError:
        raise BadValueError("it is not UTF-8 text; save it as CSV UTF-8") from None


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    row = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield row, cells
            row = reader.line_num + 1
    except csv.Error as error:
        raise BadValueError(f"row {row} is not CSV ({error}); look for an unclosed quote") from None


def _column_names(header: list[str], other_names: Mapping[str, Sequence[str]]) -> list[str]:
    columns = [re.sub(r"[\W_]+", "_", each.casefold().removeprefix(PREFIX)).strip("_") for each in header]
    for column, others in other_names.items():
        if found := next((name for name in (column, *others) if name in columns), None):
            columns = [column if name == found else name for name in columns]
    return columns


def _sheet(
    header: list[str], columns: list[str], records: Iterator[tuple[int, list[str]]], delimiter: str
) -> Sheet:
    headings: dict[str, str] = {}
    for column, heading in zip(columns, header, strict=True):
        if column in headings:
            raise BadValueError(f"two columns are named {quoted(heading)}; keep one")
        if column:
            headings[column] = " ".join(heading.split())
    width = max(index for index, column in enumerate(columns) if column) + 1
    rows = {}
    for row, cells in records:
        if any(cells[width:]):
            raise BadValueError(
                f"row {row} has more cells than the header has names; quote any cell that holds {delimiter!r}"
            )
        if cells != header:
            rows[row] = {
                column: cell for column, cell in zip(columns, cells, strict=False) if column and cell
            }
    return Sheet(delimiter, headings, rows)
