"""One row's prediction in words and bars. It is made from what `/predict` answers, so the two agree."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plainnet.model.ensemble import Ensemble
from plainnet.model.target import Target
from plainnet.report.panels import Bar, Bars, bars, clipped, quoted, signed
from plainnet.serve.page.reply import COVERAGE
from plainnet.support.wording import number

_MOST_BARS, _MOST_EXPLAINED_LABELS = 10, 5
_WORD = re.compile(r"(.+?) \(([-+][\d.e+-]+)\)(?:, |$)", re.DOTALL)  # as in "dull (-1.9), fine (+0.4)"


@dataclass(frozen=True)
class Prediction:
    model: Ensemble
    names: Sequence[str]  # of the targets, classes or labels, as the reader should see them
    found: Mapping[str, Any]  # the row's entry in "predictions"

    @property
    def target(self) -> Target:
        return self.model.target

    def _values(self, prefix: str) -> list[Any]:
        """Those of the keys with this prefix, which come in the order of the model's outputs or columns."""
        return [value for key, value in self.found.items() if key.startswith(prefix)]

    @property
    def _chances(self) -> np.ndarray:
        return np.array(self._values("probability_"))

    @property
    def _chosen(self) -> list[int]:
        """The class that was predicted, or the labels."""
        decisions = self.target.decisions(self._chances[None])[0]
        return [int(decisions)] if self.target.one_class_a_row else np.flatnonzero(decisions).tolist()

    def lines(self) -> list[str]:
        if not self.target.is_regression:
            return [", ".join(self.names[at] for at in self._chosen) or "None of the labels"]
        values = map(number, self._values("prediction"))
        if self.target.width == 1:
            return list(values)
        return [f"{name}: {value}" for name, value in zip(self.names, values, strict=True)]

    def sentences(self) -> Iterator[str]:
        found, target = self.found, self.target
        if target.is_binary and target.thresholds:
            name, chance = quoted(self.names[target.positive_class]), self._chances[target.positive_class]
            least, own = _told_apart(target.thresholds[0], chance)
            verb = "reaches" if chance >= target.thresholds[0] else "is under"
            yield f"The probability of {name} is {own}, which {verb} the model's threshold of {least}."
        if "lower" in found:
            ends = f"{number(found['lower'])} and {number(found['upper'])}"
            yield f"The true value is likely between {ends}. Such a range holds for {COVERAGE:.0%} of rows."
        for level, value in zip(self.model.quantiles, self._values("quantile_"), strict=True):
            yield f"For {100 * level:g}% of rows like this, it is at most {number(value)}."
        if "confidence" in found:
            yield f"Confidence: {_chance(found['confidence'])}. That is the chance that this answer is right."
        if found.get("unfamiliar") is not None:
            yield (
                f"Unfamiliarity: {number(found['unfamiliar'], 2)}. A usual training row has about 1, and a "
                "row unlike them has more."
            )
        if reasons := list(filter(None, self._values("reason_"))):
            yield f"Reasons: {'; '.join(reasons)}."

    def charts(self) -> Iterator[Bars]:
        """The probabilities, and then for each target what moved it: a text's words before the columns."""
        if not self.target.is_regression:
            yield self._probabilities()
        if not (parts := self._values("contribution_")):
            return
        width, texts = self.target.width, self.model.schema.names("text")
        columns = [column.name for column in self.model.schema.used]
        by_column = np.reshape(parts, (width, len(columns)))
        by_text = np.reshape(np.array(self._values("words_"), object), (len(texts), width))
        for output in self._explained_outputs():
            subject, sign = self._subject(output)
            of = f" {quoted(self.names[output])}" if width > 1 else " it"
            for text, cell in zip(texts, by_text[:, output], strict=True):
                if words := _WORD.findall(cell):
                    yield _signed_bars(
                        f"The words in {quoted(text)} that moved{of}",
                        f"How much each word raises or lowers {subject}.",
                        [word for word, _ in words],
                        sign * np.array([float(effect) for _, effect in words]),
                    )
            if len(columns) > 1 or not texts:
                note = f"How much each column raises or lowers {subject}, against {self._neutral_row}."
                yield _signed_bars(f"What moved{of}", note, columns, sign * by_column[output])

    @property
    def _neutral_row(self) -> str:
        """What the contributions start from. It is not the form's first row, which has common levels."""
        if self.model.record.linear:
            return "the average training row"
        if self.model.schema.names("category"):
            return "a row of typical numbers and unknown categories"
        return "a typical row"

    def _probabilities(self) -> Bars:
        chances, target = self._chances, self.target
        thresholds = dict(enumerate(target.thresholds))
        if target.is_binary and thresholds:
            thresholds = {target.positive_class: thresholds[0]}
        chosen = self._chosen
        order = sorted(range(len(chances)), key=lambda at: (at not in chosen, -chances[at]))
        return Bars(
            title="Probabilities",
            note="The upright line is the threshold." if thresholds else "",
            bars=[
                Bar(
                    clipped(self.names[at]),
                    _chance(chances[at]),
                    (0, 100 * float(chances[at])),
                    (100 * thresholds[at], 0) if at in thresholds else None,
                )
                for at in order[: max(_MOST_BARS, len(chosen))]
            ],
        )

    def _explained_outputs(self) -> Sequence[int]:
        if not self.target.is_multilabel:
            return range(self.target.width)
        chances = self._chances
        given = sorted(self._chosen, key=lambda at: -chances[at])
        return given[:_MOST_EXPLAINED_LABELS] or [int(chances.argmax())]

    def _subject(self, output: int) -> tuple[str, int]:
        """What the contributions move, and the sign that makes a positive one speak for the answer."""
        if self.target.is_regression:
            return "the prediction", 1
        if self.target.is_multilabel:
            return f"the log-odds of {quoted(self.names[output])}", 1
        (chosen,) = self._chosen
        if self.target.is_binary:  # its contributions are towards the second class
            return f"the log-odds of {quoted(self.names[chosen])}", 1 if chosen else -1
        runner_up = self.names[np.argsort(-self._chances, kind="stable")[1]]
        return f"the log-odds of {quoted(self.names[chosen])} over {quoted(runner_up)}", 1


def _signed_bars(title: str, note: str, labels: Sequence[str], values: np.ndarray) -> Bars:
    """The largest few, rounded to the first one's third digit. Those that round to 0 are left out."""
    order = np.argsort(-np.abs(values), kind="stable")[:_MOST_BARS]
    decimals = 2 - int(np.floor(np.log10(np.abs(values).max() or 1)))
    rounded = values.round(max(0, decimals))
    order = order[rounded[order] != 0]
    if not len(order):
        return Bars(title=title, note="Nothing here sets it apart from a typical row.", bars=[])
    shown = rounded[order]
    texts = [signed(value) for value in shown]
    return Bars(title=title, note=note, bars=bars([clipped(labels[at]) for at in order], shown, texts))


def _chance(value: float) -> str:
    """Rounding never makes a certainty."""
    return "over 99.9%" if value > 0.999 else "under 0.1%" if value < 0.001 else f"{value:.1%}"


def _told_apart(threshold: float, chance: float) -> tuple[str, str]:
    """Both as percentages, with enough decimals to show which is the larger, and to make no certainty."""
    if threshold >= 0.001 > chance or threshold <= 0.999 < chance:
        return f"{threshold:.1%}", _chance(chance)
    decimals = next((count for count in range(1, 6) if f"{threshold:.{count}%}" != f"{chance:.{count}%}"), 1)
    return f"{threshold:.{decimals}%}", f"{chance:.{decimals}%}"
