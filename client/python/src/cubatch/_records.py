"""Reads records as dicts, from the table of fields that the daemon gives for each."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from ._errors import ProtocolError

# A "number" is an integer or a float, and each record says which. A structured dtype cannot vary
# in that way, so it has a float64 there. The first word of "rows" counts them.
FIELD_CODES = {"u64": "Q", "f64": "d", "number": "d", "rows": "Q"}
# The struct code for each value of the byte at a field's `type_offset`. 0 means no value.
NUMBER_CODES = {1: "Q", 2: "q", 3: "d"}
WORD_BYTES = 8


def _code_of(row: dict[str, Any]) -> str:
    if row["type"] not in FIELD_CODES:
        raise ProtocolError(
            f"the record's field {row['name']} has the type {row['type']}, which this package does "
            "not know: upgrade the package"
        )
    return FIELD_CODES[row["type"]]


def _read_special(row: dict[str, Any], memory: Any, start: int) -> Any:
    """Reads a field that is a list, or whose type the record gives."""
    code = FIELD_CODES[row["type"]]
    if "type_offset" in row:
        (number_type,) = struct.unpack_from("B", memory, start + row["type_offset"])
        if not number_type:
            return None
        code = NUMBER_CODES[number_type]
    values = struct.unpack_from(f"{row.get('length', 1)}{code}", memory, start + row["offset"])
    return list(values) if "length" in row else values[0]


def as_element(record: dict[str, Any], dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """Gives a record in the form that an array of its structured dtype takes."""
    return tuple(_as_field(value, dtype[name]) for name, value in record.items())


def _as_field(value: Any, dtype: np.dtype[Any]) -> Any:
    """A structured array cannot hold None, so a missing float is NaN and a missing integer 0."""
    if dtype.names:
        rows = np.zeros(dtype["rows"].shape, dtype["rows"].base)
        rows[: len(value)] = [as_element(row, rows.dtype) for row in value]
        return len(value), rows
    return (np.nan if dtype.kind == "f" else 0) if value is None else value


class RecordType:
    """The record that one step makes. `size` is in bytes, and `table` has a row for each field."""

    def __init__(self, size: int, table: list[dict[str, Any]]) -> None:
        self.size = size
        self._names = [row["name"] for row in table]
        self._lists = [
            (row, RecordType(row["row_size"], row["columns"]))
            for row in table
            if row["type"] == "rows"
        ]
        kinds: dict[str, Any] = {
            row["name"]: (_code_of(row), (row["length"],) if "length" in row else ())
            for row in table
        }
        for row, columns in self._lists:
            kinds[row["name"]] = [("count", "Q"), ("rows", columns.dtype, (row["max_rows"],))]
        self.dtype: np.dtype[Any] = np.dtype(list(kinds.items()))
        # One call reads the first word of every field, which for most fields is the whole value.
        codes = ""
        for row in table:
            codes += f"{row['offset'] - struct.calcsize(codes)}x{_code_of(row)}"
        self._first_words = struct.Struct(codes)
        self._special = [row for row in table if "length" in row or "type_offset" in row]
        self._null_if_empty = dict.fromkeys(
            row["name"] for row in table if row.get("null_if_empty")
        )

    def read(self, memory: Any, start: int = 0) -> dict[str, Any]:
        """`memory` is any object with the buffer protocol."""
        words = self._first_words.unpack_from(memory, start)
        record = dict(zip(self._names, words))
        for row in self._special:
            record[row["name"]] = _read_special(row, memory, start)
        for row, columns in self._lists:
            first = start + row["offset"] + WORD_BYTES
            count = min(record[row["name"]], row["max_rows"])
            record[row["name"]] = [
                columns.read(memory, first + i * columns.size) for i in range(count)
            ]
        if not words[0]:
            record.update(self._null_if_empty)
        return record

    def read_all(self, memory: bytes) -> list[dict[str, Any]]:
        return [self.read(memory, start) for start in range(0, len(memory), self.size)]
