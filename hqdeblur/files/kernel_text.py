"""A kernel as a table of numbers, the way people, spreadsheets, NumPy and MATLAB save one."""

import csv
import json
import re

import numpy as np

from hqdeblur.files.errors import Refused

# Spreadsheets that write decimal commas part their cells with the first two.
DELIMITERS = ";\t,"
COMMENT = r"\s*(%|sep=|#(?!N/A|#+[,;\t]|[A-Z/0]+[!?]))"  # a spreadsheet's errors, such as #DIV/0!, are not comments
THOUSANDS_OR_DECIMALS = r"[1-9]\d{0,2},\d{3}"
DECIMAL_COMMA = r"-?0,\d+"


def parse_table(data: bytes) -> np.ndarray:
    """The matrix in a text file. Blank lines and comments after `#` or `%` at the start of a line are passed over.

    >>> parse_table(b"0;0,5\\r\\n\\r\\n0,25;0,25\\r\\n")
    array([[0.  , 0.5 ],
           [0.25, 0.25]])
    """
    text = data.decode(json.detect_encoding(data), errors="replace")
    lines = {
        number: line.strip(" ")
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(DELIMITERS + ' "') and not re.match(COMMENT, line)
    }
    if not lines:
        raise Refused("holds no numbers")
    if all(re.fullmatch(DECIMAL_COMMA + "|0", line) for line in lines.values()) and "," in text:
        raise Refused("could be one column with decimal commas, or two columns; write decimals with a point")

    rows = {number: [_number(cell, number) for cell in _cells(line)] for number, line in lines.items()}
    first, *others = rows
    for number in others:
        if len(rows[number]) != len(rows[first]):
            raise Refused(f"line {number} has {len(rows[number])} numbers, but line {first} has {len(rows[first])}")
    table = np.array(list(rows.values()))
    _refuse_labels(table[0], table[1:], f"line {first} numbers the columns")
    _refuse_labels(table[:, 0], table[:, 1:], "the first column numbers the rows")
    return table


def format_table(kernel: np.ndarray, delimiter: str) -> bytes:
    """Nine digits a number, which is enough to give back any float32."""
    return "".join(delimiter.join(f"{value:.9g}" for value in row) + "\n" for row in kernel).encode()


def _cells(line: str) -> list[str]:
    line = line.rstrip(DELIMITERS + " ")
    delimiter = next((mark for mark in DELIMITERS if mark in line), " ")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _number(cell: str, line: int) -> float:
    if re.fullmatch(THOUSANDS_OR_DECIMALS, cell.strip()):
        raise Refused(f"line {line}: the comma in {cell!r} could mark decimals or thousands; use a point, or no mark")
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        found = f"{cell[:30]!r} is not a number" if cell.strip() else "a cell is empty"
        raise Refused(f"line {line}: {found}; the file must hold only the kernel's numbers") from None


def _refuse_labels(edge: np.ndarray, body: np.ndarray, finding: str) -> None:
    """Refuse the labels that pandas writes, 0, 1, 2 and so on, when they outweigh the numbers beside them."""
    if len(edge) > 2 and body.size and np.array_equal(edge, np.arange(len(edge))) and body.max() <= 1:
        raise Refused(f"{finding}; save the kernel without a header or an index")
