import io

import matplotlib

from plainnet.report.style import styled
from plainnet.teaching.plots import epoch_curves


def test_labels_show_as_typed_and_the_users_settings_survive():
    before = matplotlib.rcParams["text.parse_math"]
    figure, svg = epoch_curves(r"$\notmath$", "$5 to $10", {"$x^2$": [3, 2, 1]}), io.StringIO()
    with styled():
        figure.savefig(svg, format="svg")
    for label in [r"$\notmath$", "$5 to $10", "$x^2$"]:
        assert f">{label}</text>" in svg.getvalue()
    assert figure.canvas.manager is None  # pyplot does not know of it
    assert matplotlib.rcParams["text.parse_math"] == before
