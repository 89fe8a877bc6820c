"""What it costs to explain texts, in plain predictions of the same texts.

"Each word left out" predicts every text once for each word, which is the plain way to `explain(words=True)`.
The long texts are twelve of sst2's test sentences joined.
"""

import statistics
from functools import partial
from itertools import pairwise

from benchmarks.common import machine, print_table, seconds
from benchmarks.text_sets import load
from plainnet import MLPClassifier
from plainnet.evaluation.words import MOST_PIECES

TEXTS, SENTENCES_IN_A_LONG_TEXT, ROUNDS = 1_000, 12, 3


def each_word_left_out(model, texts):
    copies = []
    for words in map(str.split, texts):
        count = min(len(words), MOST_PIECES)
        cuts = [piece * len(words) // count for piece in range(count + 1)]
        copies += [" ".join(words[:start] + words[end:]) for start, end in pairwise(cuts)]
    return model.predict_proba(copies)


def main():
    print(machine())
    rows = []
    for name in ("sst2", "banking77", "uit_vsfc"):
        X, X_test, y, _ = load(name)
        model, cases = MLPClassifier(random_state=0).fit(X, y), {name: X_test[:TEXTS]}
        if name == "sst2":
            cases["long"] = [" ".join(X_test[at : at + SENTENCES_IN_A_LONG_TEXT]) for at in range(TEXTS)]
        jobs = (model.predict_proba, model.explain, partial(model.explain, words=True))
        for case, texts in cases.items():
            every_job = [partial(job, texts) for job in (*jobs, partial(each_word_left_out, model))]
            times = [[seconds(job) for job in every_job] for _ in range(1 + ROUNDS)][1:]
            plain, *others = map(statistics.median, zip(*times, strict=True))
            words = statistics.mean(len(text.split()) for text in texts)
            cells = (f"{1000 * each:.0f} ({each / plain:.1f}×)" for each in others)
            rows.append((case, f"{words:.0f}", f"{1000 * plain:.0f}", *cells))
    headings = ("predict_proba", "explain", "explain(words=True)", "each word left out")
    print_table((f"ms for {TEXTS:,} texts", "words a text", *headings), rows)


if __name__ == "__main__":
    main()
