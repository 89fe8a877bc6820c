"""The rivals' own arithmetic, against independent references."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from torch import nn

from plainnet.rivals.cnn import ImageNetwork, WordFilters
from plainnet.rivals.neural.examples import Examples
from plainnet.rivals.neural.words import PADDING, padded
from plainnet.rivals.recurrent import BothWays
from plainnet.rivals.tabnet import GHOST_BATCH, GhostBatchNorm, sparsemax
from plainnet.rivals.tabtransformer import TabTransformerNetwork

SEQUENCES = [[2, 5, 3, 9, 4, 4, 7], [2], [2, 8, 6]]
COUNTS = [0, 0, 0, *[5] * 7]


def batch_of(sequences):
    return {name: torch.tensor(array) for name, array in padded(sequences, PADDING).items()}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@given(st.lists(st.floats(-20, 20), min_size=1, max_size=12))
def test_sparsemax_is_the_projection_onto_the_simplex(scores):
    scores = np.array(scores)
    threshold = brentq(lambda t: np.maximum(scores - t, 0).sum() - 1, scores.min() - 2, scores.max())
    expected = np.maximum(scores - threshold, 0)
    np.testing.assert_allclose(sparsemax(torch.tensor(scores)).numpy(), expected, atol=1e-9)


def test_sparsemax_gradient_matches_finite_differences():
    assert torch.autograd.gradcheck(sparsemax, torch.randn(5, 6, dtype=torch.float64, requires_grad=True))


def test_ghost_batch_norm_normalises_each_ghost_alone():
    values = 3 * torch.randn(3 * GHOST_BATCH, 5) + 1
    layer, references = GhostBatchNorm(5), [nn.BatchNorm1d(5) for _ in range(3)]
    for each in (layer, *references):
        nn.init.constant_(each.weight, 2.0), nn.init.constant_(each.bias, -1.0)
    result = layer(values)
    for ghost, reference in enumerate(references):
        torch.testing.assert_close(result[ghost::3], reference(values[ghost::3]))
    for name in ("running_mean", "running_var"):
        expected = torch.stack([getattr(reference, name) for reference in references]).mean(dim=0)
        torch.testing.assert_close(getattr(layer, name), expected)


@pytest.mark.parametrize("cell", [nn.LSTM, nn.RNN])
def test_both_ways_equals_a_bidirectional_cell_on_unpadded_text(cell):
    reader = BothWays(cell, COUNTS).eval()
    reference = cell(reader.forwards.input_size, reader.forwards.hidden_size, bidirectional=True)
    backwards = {f"{name}_reverse": value for name, value in reader.backwards.state_dict().items()}
    reference.load_state_dict(reader.forwards.state_dict() | backwards)
    expected = [reference(reader.embedding(torch.tensor(tokens)))[0].amax(dim=0) for tokens in SEQUENCES]
    torch.testing.assert_close(reader(batch_of(SEQUENCES)), torch.stack(expected))


def test_padding_has_no_effect_on_the_text_cnn():
    reader = WordFilters(COUNTS).eval()
    alone = torch.cat([reader(batch_of([tokens])) for tokens in SEQUENCES])
    torch.testing.assert_close(reader(batch_of(SEQUENCES)), alone)


def test_tabtransformer_reads_a_category_in_the_context_of_the_others():
    network = TabTransformerNetwork(0, [3, 3], 1).eval()
    first_column = network.contextual(torch.tensor([[1, 1], [1, 2], [1, 1]]))[:, 0]
    torch.testing.assert_close(first_column[0], first_column[2])
    assert (first_column[0] - first_column[1]).abs().max() > 0.01


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 50, 3), (28, 28, 1), (65, 33, 3)])
def test_the_image_network_takes_any_shape(shape):
    pixels = torch.randint(256, (2, *shape), dtype=torch.uint8)
    assert ImageNetwork(shape, 4)({"pixels": pixels}).shape == (2, 4)


def test_shuffled_batches_are_full_distinct_and_keep_rows_whole():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 30, 103)
    arrays = padded([[row + 1] * length for row, length in enumerate(lengths)], PADDING)
    examples = Examples(arrays | {"truth": np.arange(103)}, torch.device("cpu"))
    batches = list(examples.shuffled(10, rng))
    assert len({row for batch in batches for row in batch["truth"].tolist()}) == 100
    for batch in batches:
        assert batch["tokens"].shape == (10, batch["lengths"].max())
        assert (batch["tokens"].sum(dim=1) == (batch["truth"] + 1) * batch["lengths"]).all()
