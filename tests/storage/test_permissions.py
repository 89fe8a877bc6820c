"""Drafts and checkpoints are the user's alone, and finished outputs are like any other file."""

import os

import numpy as np
import pytest

from plainnet import MLPRegressor
from plainnet.support.files import atomic_output

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")


@pytest.fixture(params=[0o022, 0o002, 0o077])
def usual(request):
    """The permissions of a new file."""
    earlier = os.umask(request.param)
    yield 0o666 & ~request.param
    os.umask(earlier)


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_draft_is_private_and_its_output_is_as_usual_or_as_it_was(usual, tmp_path):
    path = tmp_path / "output"
    for expected in (usual, 0o640):
        with atomic_output(path) as draft:
            draft.write_text("rows")
            assert mode(draft) == 0o600
        assert mode(path) == expected
        assert list(tmp_path.iterdir()) == [path]
        path.chmod(0o640)


def test_a_checkpoint_is_private_and_the_model_is_not(usual, tmp_path):
    X, folder = np.random.default_rng(0).random((40, 2)), tmp_path / "progress"
    MLPRegressor(epochs=2, members=1, random_state=0, checkpoint=folder).fit(X, X.sum(axis=1)).save(
        tmp_path / "m"
    )
    assert mode(folder) == 0o700
    assert set(map(mode, folder.iterdir())) == {0o600}
    assert mode(tmp_path / "m") == usual
