"""An `Evaluation` made of ready frames prints, and gives JSON and a page, whatever made the frames."""

import json

import polars as pl
import pytest

from plainnet import Evaluation

SCORES = pl.DataFrame(
    {
        "model": ["ours", "ours", "naive"],
        "metric": ["mase", "bias", "mase"],
        "value": [0.8125, float("nan"), 1.0],
        "low": [0.75, None, None],
        "high": [0.875, None, None],
    }
)
SEGMENTS = SCORES.with_columns(column=pl.lit("shop"), segment=pl.lit("<b>\x1b[2J"), rows=1200)


def test_ready_frames_are_printed_with_users_text_as_text():
    result = Evaluation(SCORES, segments=SEGMENTS, page=print, heading="Three windows:", notes=["A note."])
    lines = [line.split() for line in str(result).splitlines()]
    assert (lines[0], lines[-1]) == (["Three", "windows:"], ["A", "note."])
    assert ["mase", "0.8125", "0.7500", "to", "0.8750", "1.000"] in lines
    assert ["<b>\\x1b[2J", "naive", "1,200", "1"] in lines
    assert "&lt;b&gt;\\x1b[2J" in result._repr_html_()


def test_the_json_form_has_no_nan_and_missing_parts_are_empty():
    result = Evaluation(SCORES, page=print, facts={"rows": 3})
    written = json.loads(json.dumps(result.as_dict(), allow_nan=False))
    assert (written["rows"], written["metrics"]) == (3, {"mase": 0.8125, "bias": None})
    assert written["segments"] == written["differences"] == []
    assert result.suspects.columns == ["row", "label", "likely", "score"]
    assert result.suspects.is_empty() and result.importance.is_empty()
    assert result.metrics("naive") == {"mase": 1.0}
    with pytest.raises(KeyError, match="no model 'other'"):
        result.metrics("other")


def test_a_costly_part_is_made_once_and_the_page_is_the_producers(tmp_path):
    calls = []

    def predictions():
        calls.append("made")
        return pl.DataFrame({"prediction": [1.0]})

    result = Evaluation(SCORES, predictions=predictions, page=lambda *given: given)
    assert not calls
    assert result.predictions is result.predictions
    assert calls == ["made"]
    assert result.report(tmp_path / "page.html") == (result, tmp_path / "page.html")
