"""Moved images, and the second round, in which a network that has judged goes on with every image."""

import numpy as np
import pytest

from plainnet import MLPClassifier
from plainnet.training.networks.image_moves import _move
from plainnet.training.networks.members import Training
from plainnet.training.runs import Runs


@pytest.mark.parametrize("shape", [(5, 7, 1), (6, 4, 3), (1, 2, 3)])
def test_a_moved_image_repeats_its_edge(shape):
    moves = np.array(list(np.ndindex(7, 7, 2))) - [3, 3, 0]
    images = np.random.default_rng(0).integers(0, 256, (len(moves), *shape), np.uint8)
    pixels = np.pad(images.reshape(len(moves), -1), ((0, 0), (2, 1)))  # other images stand beside it
    moved = np.zeros_like(pixels)
    _move(pixels, 2, np.array(shape), moves, moved)
    assert not moved[:, [0, 1, -1]].any()
    for image, (down, right, is_mirrored), found in zip(images, moves, moved[:, 2:-1], strict=True):
        padded = np.pad(image[:, ::-1] if is_mirrored else image, ((3, 3), (3, 3), (0, 0)), mode="edge")
        np.testing.assert_array_equal(found, padded[3 - down :, 3 - right :][: shape[0], : shape[1]].ravel())


RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (2500, 4, 4), np.uint8)
IS_BRIGHT = IMAGES.mean(axis=(1, 2)) > 127


def trainings(monkeypatch, rows, **settings):
    """For each that a fit runs: its epochs, each member's rows, and one's weights before and after."""
    found, run = [], Training.run

    def noting(self, start, *others):
        state = start()
        trained = run(self, lambda: state, *others)
        sizes = self.features.sizes[0, :, 0].tolist()
        found.append(
            (self.rates.epochs, sizes, state.members[0].weights["weight0"], trained.weights[0]["weight0"])
        )
        return trained

    monkeypatch.setattr(Training, "run", noting)
    MLPClassifier(epochs=8, n_jobs=1, random_state=0, **settings).fit(IMAGES[:rows], IS_BRIGHT[:rows])
    return found[:3], found[3:]


@pytest.mark.parametrize(("rows", "judges"), [(2500, 1), (1250, 2), (500, 5)])
def test_enough_judges_hold_out_500_images_and_the_first_goes_on(rows, judges, monkeypatch):
    judging, final = trainings(monkeypatch, rows)
    assert all(sizes == pytest.approx([0.8 * rows] * judges, abs=2) for _, sizes, _, _ in judging)
    assert final
    for epochs, sizes, first_weights, _ in final:
        assert (epochs, sizes) == (4, [rows])
        assert sum(np.array_equal(first_weights, last) for *_, last in judging) == 1


def test_the_users_own_members_start_afresh(monkeypatch):
    judging, ((epochs, sizes, first_weights, _),) = trainings(monkeypatch, 500, members=2)
    assert (epochs, sizes) == (8, [500, 500])
    assert not any(np.array_equal(first_weights, last) for *_, last in judging)


def test_a_fit_that_stops_between_the_rounds_resumes_to_the_same_model(tmp_path, monkeypatch):
    def fitted(**settings):
        return MLPClassifier(epochs=4, n_jobs=1, random_state=0, **settings).fit(IMAGES, IS_BRIGHT)

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Runs, "refitted", stop)
        fitted(checkpoint=tmp_path)
    np.testing.assert_array_equal(
        fitted(checkpoint=tmp_path).predict_proba(IMAGES), fitted().predict_proba(IMAGES)
    )
