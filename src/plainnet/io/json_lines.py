"""JSON Lines, or one JSON array of objects, as a frame."""

import json
from dataclasses import replace
from typing import Any

from plainnet.io.frames import Frame, from_records
from plainnet.io.grid import report_bad_rows
from plainnet.io.limits import check_table_size
from plainnet.io.names import usable_names
from plainnet.io.source_file import SourceFile
from plainnet.io.unpacking import to_utf8
from plainnet.support.errors import require


def read_json_lines(file: SourceFile) -> Frame:
    data = to_utf8(file.data, file.options.encoding)
    check_table_size(data.count(b"\n") + data.count(b"{"), 1, file.size)
    whole = _parsed(data) if data.lstrip().startswith((b"[", b"{\n")) else None
    if isinstance(whole, list | dict):
        items = whole if isinstance(whole, list) else [whole]
        values = {f"item {number}": item for number, item in enumerate(items, 1)}
    else:
        lines = enumerate(data.split(b"\n"), 1)
        values = {f"line {number}": _parsed(line) for number, line in lines if line.strip()}
    bad = {
        place: f"is not valid JSON ({value})" if isinstance(value, Exception) else "is not a JSON object"
        for place, value in values.items()
        if not isinstance(value, dict)
    }
    report_bad_rows(bad, file.options.skip_bad_rows)
    frame = from_records([value for value in values.values() if isinstance(value, dict)])
    require(frame.names, "The file is empty.")
    check_table_size(frame.length, len(frame.names), file.size)
    return replace(frame, names=usable_names(frame.names))


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text.decode())
    except json.JSONDecodeError as error:
        return ValueError(f"{error.msg} at character {error.colno}")
    except (ValueError, RecursionError) as error:
        return error
