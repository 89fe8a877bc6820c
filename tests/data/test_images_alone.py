"""An image's prediction depends on that image and the model, whatever form it comes in."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import ExifTags, Image, ImageDraw
from starlette.testclient import TestClient
from tiny_encoders import WORDS, tiny

from plainnet import LogisticRegression, MLPClassifier, Predictor, read_images, read_table, scan_table
from plainnet.columns.inputs import conform_table, infer_table
from plainnet.io.images import is_image_file
from plainnet.io.images.reading import read_pixels
from plainnet.rivals import CNN
from plainnet.serve import create_app
from plainnet.support.errors import InputError, PlainnetWarning

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

LABELS = np.arange(40) % 2
BYTES = np.random.default_rng(0).integers(0, 100, (40, 8, 8), np.uint8)
BYTES[LABELS == 1, :4] += 150
TRAINING = {
    "unit": BYTES / 255,
    "bytes": BYTES,
    "floats": BYTES * 0.999,
    "12 bits": BYTES.astype(np.uint16) * 16,
    "photos": pd.DataFrame({"file": list(map(Image.fromarray, BYTES))}),
}


def encoded(image, form="PNG", **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file := io.BytesIO(), form, **options
    )
    return file.getvalue()


def read_by(training, later):
    return conform_table(later, infer_table(training).schema).images[..., 0]


def with_pixel(image, value):
    changed = image.astype(float)
    changed[0, 0] = value
    return changed


def stroke(flat, ink, shift=0):
    image = Image.new("RGBA", (24, 24))
    ImageDraw.Draw(image).line(
        (2, 12 + shift, 22, 12 + shift) if flat else (12 + shift, 2, 12 + shift, 22), ink, 4
    )
    return image


FLOAT_FORMS = [
    lambda image: image / 255,
    lambda image: image * 1.0,
    lambda image: image * 16.0,
    lambda image: image * 0.003,
    lambda image: (image > 99) * 1.0,
    lambda image: image / 64 - 2,
    *(lambda image, value=value: with_pixel(image / 255, value) for value in (1.3, 40, 1e6, -3, np.nan)),
]
DEEP_FORMS = [lambda image, factor=factor: image.astype(np.uint16) * factor for factor in (1, 16, 257)]
ANY_FORMS = [
    *FLOAT_FORMS,
    *DEEP_FORMS,
    lambda image: image,
    lambda image: image > 99,
    lambda image: (image // 200).tolist(),
    lambda image: np.dstack([image, image // 2, image])[:6],
    lambda image: np.dstack([image * 0 + 255] * 3 + [image]),
    lambda image: Image.fromarray(image).convert("P"),
    lambda image: Image.fromarray(image.astype(np.uint16) * 16),
    lambda image: Image.fromarray(image.astype(np.float32) / 255),
    lambda image: encoded(image, "TIFF"),
    lambda image: encoded(image)[:60],
    lambda image: b"\x00 no image",
]


def assert_each_as_alone(predict, seed):
    """Of stacked arrays, and of lists of anything."""
    rng = np.random.default_rng(seed)
    for forms, gather in ((FLOAT_FORMS, np.stack), (DEEP_FORMS, np.stack), (ANY_FORMS, list)):
        images, alone = [form(BYTES[rng.integers(40)]) for form in forms], {}
        for at, image in enumerate(images):
            try:
                alone[at] = predict(gather([image]))[0]
            except InputError as refusal:
                assert "row 0" in str(refusal)
        assert len(alone) > len(images) / 2
        for _ in range(6):
            batch = rng.choice(len(images), rng.integers(2, 9)).tolist()
            while any(at not in alone for at in batch):
                with pytest.raises(InputError, match=r"row \d") as refused:
                    predict(gather([images[at] for at in batch]))
                assert batch.pop(int(re.search(r"row (\d)", str(refused.value))[1])) not in alone
            if batch:
                together = predict(gather([images[at] for at in batch]))
                np.testing.assert_allclose(together, [alone[at] for at in batch], atol=2e-5)


class TestAloneAsInABatch:
    @pytest.mark.parametrize("training", TRAINING)
    @pytest.mark.parametrize("kind", [LogisticRegression, lambda: MLPClassifier(epochs=3, effort="quick")])
    def test_pixels(self, tmp_path, kind, training):
        model = kind().fit(TRAINING[training], LABELS)
        model.save(tmp_path / "m")
        assert_each_as_alone(model.predict_proba, seed=0)
        assert_each_as_alone(Predictor(tmp_path / "m").predict_proba, seed=1)

    @pytest.mark.parametrize("training", ["unit", "photos"])
    def test_a_rival(self, training):
        assert_each_as_alone(CNN(epochs=1).fit(TRAINING[training], LABELS).predict_proba, seed=2)

    @pytest.mark.parametrize("training", ["unit", "photos"])
    def test_pretrained_photos(self, monkeypatch, training):
        model = MLPClassifier(epochs=3, pretrained=tiny("vit")).fit(TRAINING[training], LABELS)
        monkeypatch.setattr("plainnet.pretrained.features._REMEMBERED_ROWS", 0)
        assert_each_as_alone(model.predict_proba, seed=3)

    def test_pretrained_texts(self, monkeypatch):
        rng = np.random.default_rng(0)
        texts = [" ".join(rng.choice(WORDS, rng.integers(1, 7))) for _ in LABELS]
        model = MLPClassifier(epochs=3, pretrained=tiny()).fit(texts, LABELS)
        monkeypatch.setattr("plainnet.pretrained.features._REMEMBERED_ROWS", 0)
        alone = [model.predict_proba([text])[0] for text in texts]
        np.testing.assert_allclose(model.predict_proba(texts[::-1]), alone[::-1], atol=2e-5)

    def test_a_later_chunk_of_partial_fit(self):
        models = [MLPClassifier(random_state=0).partial_fit(BYTES / 255, LABELS) for _ in range(2)]
        mixed = np.concatenate([BYTES[:20] / 255, BYTES[20:] * 1.0])
        said = [
            m.partial_fit(X, LABELS).predict_proba(BYTES) for m, X in zip(models, (BYTES, mixed), strict=True)
        ]
        np.testing.assert_array_equal(*said)


class TestWhite:
    @pytest.mark.parametrize("training", ["unit", "bytes"])
    def test_what_can_mean_one_thing_is_read_so(self, training):
        for later in (BYTES, BYTES / 255, BYTES * 1.0, BYTES.tolist(), BYTES.astype(np.uint16) * 257):
            np.testing.assert_array_equal(read_by(TRAINING[training], later), BYTES)

    def test_what_could_mean_two_is_read_as_in_training(self):
        ones, dim = np.ones((1, 8, 8)), np.full((1, 8, 8), 0.8)
        assert (read_by(BYTES / 255, ones) == 255).all() and (read_by(BYTES / 255, dim) == 204).all()
        assert (read_by((BYTES > 99) * 255, ones) == 255).all()
        with pytest.warns(PlainnetWarning, match="row 0 has no pixel above 1"):
            assert (read_by(BYTES, ones) == 1).all() and (read_by(BYTES * 0.999, dim) == 1).all()
        assert (read_by(TRAINING["12 bits"], ones * 160) == 10).all()

    @pytest.mark.parametrize("value", [1.3, 40])
    def test_a_stray_pixel_changes_no_other_in_training(self, value):
        images, expected = BYTES / 255, BYTES.copy()
        images[3, 0, 0], expected[3, 0, 0] = value, 255
        with pytest.warns(PlainnetWarning, match="row 3 has pixels above 1"):
            np.testing.assert_array_equal(infer_table(images).images[..., 0], expected)

    def test_standardised_pixels_are_refused(self):
        sparse = (BYTES[1:2] > 220) * 3.2 - 0.42
        with pytest.raises(InputError, match=r"row 0 has pixels from -0\.42"):
            read_by(BYTES, sparse)

    def test_an_older_model_reads_each_image_by_its_own_range(self):
        older = replace(infer_table(BYTES).schema, image_tones=None)
        mixed = np.concatenate([BYTES[:20] / 255, BYTES[20:] * 1.0])
        np.testing.assert_array_equal(conform_table(mixed, older).images[..., 0], BYTES)
        assert (conform_table([stroke(True, "white")], older).images == 255).all()

    def test_images_that_would_not_stack_truly_are_read_as_they_will_be_predicted(self):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 3
        turned = [Image.open(io.BytesIO(encoded(image[::-1, ::-1], exif=exif))) for image in BYTES]
        model = LogisticRegression().fit(turned, LABELS)
        assert model.score(BYTES, LABELS) == model.score(turned, LABELS) == 1


class TestTiff:
    @pytest.mark.parametrize(
        ("convert", "options"),
        [
            (Image.fromarray, {}),
            (Image.fromarray, {"compression": "tiff_lzw"}),
            (Image.fromarray, {"save_all": True, "append_images": [Image.new("L", (3, 3))]}),
            (lambda image: Image.fromarray(image).convert("CMYK"), {"compression": "tiff_adobe_deflate"}),
            (lambda image: Image.fromarray(image.astype(np.uint16) * 16), {}),
            (lambda image: Image.fromarray((image.astype(np.uint16) * 16).astype(">u2")), {}),
            (lambda image: Image.fromarray(image.astype(np.int32) * 16), {}),
            *((lambda image, k=k: Image.fromarray(image * np.float32(k)), {}) for k in (1 / 255, 1, 16)),
        ],
    )
    def test_every_kind_gives_the_same_pixels(self, tmp_path, convert, options):
        for number, image in enumerate(BYTES[:6]):
            convert(image).save(tmp_path / f"{number}.{('tif', 'TIFF')[number % 2]}", **options)
        found = read_pixels(tmp_path)
        np.testing.assert_allclose(found.images[..., 0].astype(int), BYTES[:6], atol=1)
        alone = read_pixels(tmp_path / "0.tif", (8, 8, 1), found.tones)
        np.testing.assert_array_equal(alone.images, found.images[:1])
        assert LogisticRegression().fit(read_images(tmp_path)["file"], LABELS[:6]).score(BYTES, LABELS) == 1

    @pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
    @pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, -1)])
    def test_orientation_is_undone(self, tmp_path, compression, orientation, turns):
        upright, path = BYTES[1, :5], tmp_path / "a.tif"
        tags = {ExifTags.Base.Orientation: orientation}
        Image.fromarray(np.rot90(upright, turns)).save(path, tiffinfo=tags, compression=compression)
        np.testing.assert_array_equal(read_pixels(path).images[0, ..., 0], upright)

    def test_the_limit_on_pixels_holds(self, tmp_path):
        Image.new("1", (9000, 9000)).save(tmp_path / "huge.tif", compression="group4")
        with pytest.raises(InputError, match=r"huge\.tif has more than 80,000,000 pixels"):
            read_pixels(tmp_path)


class TestBytes:
    @pytest.mark.parametrize("form", ["PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF"])
    def test_every_format_is_known(self, form):
        assert is_image_file(encoded(BYTES[0], form))

    @pytest.mark.parametrize("text", [b"BMW", b"BMW 320d Touring, 2019, blue", b"GIF89a is old", b"II*", b""])
    def test_text_is_no_image(self, text):
        assert not is_image_file(text)

    def test_every_container_gives_the_same_model(self, tmp_path):
        files = [encoded(image, ("PNG", "BMP", "TIFF")[row % 3]) for row, image in enumerate(BYTES)]
        frame = pl.DataFrame({"photo": files, "label": LABELS})
        frame.write_parquet(path := tmp_path / "d.parquet")
        expected = LogisticRegression().fit(TRAINING["photos"], LABELS).predict_proba(BYTES)
        for X in (
            files,
            list(map(bytearray, files)),
            list(map(memoryview, files)),
            frame["photo"],
            pd.Series(files),
        ):
            np.testing.assert_allclose(LogisticRegression().fit(X, LABELS).predict_proba(X), expected)
        for X in (
            frame,
            frame.to_pandas(),
            frame.to_arrow(),
            read_table(path),
            scan_table(path, chunk_rows=7),
        ):
            np.testing.assert_allclose(
                LogisticRegression().fit(X, "label").predict_proba(X), expected, atol=1e-4
            )

    def test_the_server_reads_tiff_and_opens_no_path(self, tmp_path):
        LogisticRegression().fit(TRAINING["photos"], LABELS).save(tmp_path / "m")
        (path := tmp_path / "a.tif").write_bytes(contents := encoded(BYTES[1], "TIFF"))
        with TestClient(create_app(tmp_path / "m"), base_url="http://127.0.0.1") as client:
            reply = client.post("/predict", content=contents, headers={"content-type": "image/tiff"})
            assert reply.json()["predictions"][0]["prediction"] == 1
            for cell in (str(path), base64.b64encode(bytes(path)).decode()):
                assert client.post("/predict", json={"rows": [{"file": cell}]}).status_code == 422


class TestTransparentGround:
    @staticmethod
    def strokes(inks):
        return [stroke(flat, inks[row // 2 % len(inks)], row % 5 - 2) for row, flat in enumerate(LABELS)]

    @pytest.mark.parametrize(
        "inks", [["white"], ["black"], ["yellow"], ["grey"], ["white", "black", "red"]], ids=str
    )
    @pytest.mark.parametrize(
        "convert",
        [
            lambda image: image,
            lambda image: np.asarray(image) / 255,
            lambda image: image.convert("LA"),
            lambda image: encoded(image.quantize()),
            lambda image: encoded(image, "GIF"),
        ],
        ids=["RGBA", "array", "LA", "palette", "GIF"],
    )
    def test_ink_of_any_colour_is_learnt(self, convert, inks):
        images = list(map(convert, self.strokes(inks)))
        assert MLPClassifier(effort="quick", random_state=0).fit(images, LABELS).score(images, LABELS) == 1

    @pytest.mark.parametrize(("ink", "ground"), [("black", 255), ("red", 255), ("white", 0)])
    def test_the_ground_is_white_unless_that_hides_the_ink(self, ink, ground):
        assert (infer_table(self.strokes([ink])).images[:, 0, 0] == ground).all()

    @pytest.mark.parametrize(("trained", "later"), [("black", "white"), ("white", "black")])
    def test_later_ink_of_the_grounds_colour_stays_visible(self, trained, later):
        assert np.ptp(read_by(self.strokes([trained]), [stroke(True, later)])) == 255

    @pytest.mark.parametrize("mode", ["RGBA", "LA"])
    def test_a_pretrained_encoder_sees_white_ink(self, tmp_path, mode):
        images = [image.convert(mode) for image in self.strokes(["white"])]
        MLPClassifier(pretrained=tiny("vit"), random_state=0).fit(images, LABELS).save(tmp_path / "m")
        assert (Predictor(tmp_path / "m").predict(images) == LABELS).mean() > 0.9
