"""A fitted model in a few lines of HTML, for a notebook."""

from markupsafe import Markup

from plainnet.evaluation.metrics import ERROR_NAMES
from plainnet.evaluation.summary import summarise
from plainnet.model.ensemble import Ensemble
from plainnet.support.wording import counted, listed, number

_MOST_LINES = 40


def model_card(model: Ensemble) -> str:
    target, schema, record = model.target, model.schema, model.record
    what = (
        "a number"
        if target.is_regression
        else f"{'any' if target.is_multilabel else 'one'} of {listed(target.output_names)}"
    )
    name = listed(target.names) if target.names and not target.is_multilabel else ""
    counts = {kind: len(schema.names(kind)) for kind in ("number", "category", "date", "text", "image")}
    inputs = ", ".join(counted(count, f"{kind} column") for kind, count in counts.items() if count)
    inputs = inputs or ("images" if schema.image_shape else counted(schema.width, "sparse column"))
    card = Markup("<p>Predicts {}{}, from {}.</p>").format(name + ", " * bool(name), what, inputs)
    if target.is_binary and target.thresholds:
        positive = listed([target.labels[target.positive_class]])
        card += Markup("<p>It says {} from a probability of {:.3g}.</p>").format(
            positive, target.thresholds[0]
        )
    if record.linear:
        lines = str(summarise(model, record.linear)).splitlines()
        return str(
            card
            + Markup("<pre>{}</pre>").format(
                "\n".join(lines[:_MOST_LINES] + ["…"] * (len(lines) > _MOST_LINES))
            )
        )
    rows = [("candidate", f"held-out {ERROR_NAMES[target.error]}", "weight")]
    rows += [(each.name, number(each.loss), f"{each.weight:.0%}") for each in record.candidates]
    cells = (Markup("<tr><td>{}</td><td>{}</td><td>{}</td></tr>").format(*row) for row in rows)
    return str(card + Markup("<table>{}</table>").format(Markup().join(cells)) * bool(record.candidates))
