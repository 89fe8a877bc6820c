"""`--help`, with a command's flags under headings."""

import inspect
from typing import Any

from typer.core import TyperCommand

from plainnet.cli.options import column_flags, reading_flags, stream_flags
from plainnet.cli.settings import FLAGS
from plainnet.parameters.declaring import Section

_READING_FLAGS = [
    name
    for group in (column_flags, reading_flags, stream_flags)
    for name in inspect.signature(group).parameters
]
# The flags that are no estimator's parameter, by their Python names. Any other is listed first.
_OWN_FLAGS: dict[str, list[str]] = {
    Section.TARGET: ["target", "task", "tag_separator", "weight", "increasing", "decreasing"],
    "Which rows to score on": ["test", "test_fraction", "folds", "group_by", "time_by", "refit"],
    **{section: [] for section in Section if section != Section.TARGET},
    "Reading the data": _READING_FLAGS,
}
SECTIONS = {
    str(title): [*own, *(name for name, about in FLAGS.items() if about.section == title)]
    for title, own in _OWN_FLAGS.items()
}


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {each: record for each in self.get_params(ctx) if (record := each.get_help_record(ctx))}
        by_name = {each.name: record for each, record in records.items() if each.param_type_name == "option"}
        grouped = {
            title: [by_name.pop(name) for name in names if name in by_name]
            for title, names in SECTIONS.items()
        }
        arguments = [record for each, record in records.items() if each.param_type_name == "argument"]
        for title, rows in {"Arguments": arguments, "Options": list(by_name.values()), **grouped}.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
