"""`--help`, with a command's flags under headings."""

import inspect
from typing import Any

from typer.core import TyperCommand

from plainnet.cli.options import column_flags, reading_flags, stream_flags

# By the parameters' Python names. Any other is listed first.
SECTIONS = {
    "What to predict": "target task tag_separator weight loss power exposure quantiles class_weight "
    "threshold pos_label increasing decreasing",
    "Which rows to score on": "test test_fraction folds group_by time_by refit",
    "Time and machine": "effort time_limit checkpoint engine device n_jobs",
    "The network, if not the recipe's own": "recipe hidden_layer_sizes activation members dropout optimizer "
    "learning_rate momentum weight_decay schedule batch_size epochs patience validation_fraction "
    "numeric_encoding categorical_encoding text_encoding",
    "Linear models": "alpha C l1_ratio standard_errors solver",
    "Reading the data": " ".join(
        name
        for group in (column_flags, reading_flags, stream_flags)
        for name in inspect.signature(group).parameters
    ),
}


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {each: record for each in self.get_params(ctx) if (record := each.get_help_record(ctx))}
        by_name = {each.name: record for each, record in records.items() if each.param_type_name == "option"}
        grouped = {
            title: [by_name.pop(name) for name in names.split() if name in by_name]
            for title, names in SECTIONS.items()
        }
        arguments = [record for each, record in records.items() if each.param_type_name == "argument"]
        for title, rows in {"Arguments": arguments, "Options": list(by_name.values()), **grouped}.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
