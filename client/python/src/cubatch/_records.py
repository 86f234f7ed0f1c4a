"""Reads records as dicts, from the table of fields that the daemon gives for each."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from ._errors import ProtocolError

# A "number" is an integer or a float, and each record says which. A structured dtype cannot vary
# in that way, so it has a float64 there.
FIELD_CODES = {"u64": "Q", "f64": "d", "number": "d"}
# The struct code for each value of the byte at a field's `type_offset`. 0 means no value.
NUMBER_CODES = {1: "Q", 2: "q", 3: "d"}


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


class RecordType:
    """The record that one step makes. `size` is in bytes, and `table` has a row for each field."""

    def __init__(self, size: int, table: list[dict[str, Any]]) -> None:
        self.size = size
        self._names = [row["name"] for row in table]
        self.dtype = np.dtype(
            [
                (row["name"], _code_of(row), (row["length"],) if "length" in row else ())
                for row in table
            ]
        )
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
        if not words[0]:
            record.update(self._null_if_empty)
        return record

    def read_all(self, memory: bytes) -> list[dict[str, Any]]:
        return [self.read(memory, start) for start in range(0, len(memory), self.size)]
