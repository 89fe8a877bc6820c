import gzip
import logging
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from plainnet.api import predicting
from plainnet.columns.inputs import conform_table, infer_table
from plainnet.datasets.files import load_dataset, load_for_scoring
from plainnet.datasets.reader import Expected
from plainnet.io.images.arrays import as_images
from plainnet.io.images.reading import read_pixels
from plainnet.io.options import ReadOptions, Streaming
from plainnet.io.sources import is_image_source
from plainnet.support.errors import InputError, PlainnetWarning

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (5, 6, 8), np.uint8)
COLOUR = RNG.integers(0, 256, (5, 6, 8, 3), np.uint8)


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


class TestArrays:
    def test_bytes_are_not_copied(self):
        assert as_images(GREY).shape == (5, 6, 8, 1)
        assert np.shares_memory(as_images(GREY), GREY) and np.shares_memory(as_images(COLOUR), COLOUR)

    @pytest.mark.parametrize(
        "variant",
        [
            COLOUR / 255,
            (COLOUR / 255).astype(np.float16),
            COLOUR.astype(np.float32),
            COLOUR.astype(np.int64),
            COLOUR.astype(np.uint16),
            COLOUR.astype(np.uint16) * 257,
            COLOUR.tolist(),
            np.asfortranarray(COLOUR),
            np.concatenate([COLOUR, np.full((5, 6, 8, 1), 255, np.uint8)], axis=3),
        ],
    )
    def test_every_usual_type_and_range_gives_the_same_bytes(self, variant):
        images = as_images(variant)
        assert images.dtype == np.uint8 and images.flags.c_contiguous
        np.testing.assert_array_equal(images, COLOUR)

    def test_booleans_are_black_and_white(self):
        np.testing.assert_array_equal(as_images(GREY > 99)[..., 0], 255 * (GREY > 99))

    def test_a_slight_overshoot_does_not_change_the_scale(self):
        assert as_images([[[-0.02, 0.2, 1.03]]]).ravel().tolist() == [0, 51, 255]

    @pytest.mark.parametrize(
        ("array", "message"),
        [
            ((GREY - GREY.mean()) / GREY.std(), "unscaled"),
            (GREY / 127.5 - 1, "unscaled"),
            (GREY.astype(int) * 9, "unscaled"),
            (np.full((1, 2, 2), np.nan), "NaN"),
            (COLOUR.transpose(0, 3, 1, 2), "channels come first"),
            (np.full((1, 2, 2), "a"), "must be numbers"),
            (np.zeros((1, 0, 2)), "must be shaped"),
            (np.zeros((1, 1001, 1000), np.uint8), "limit is 1,000,000"),
        ],
    )
    def test_what_is_not_pixels_is_refused(self, array, message):
        with pytest.raises(InputError, match=message):
            as_images(array)

    def test_other_shapes_are_converted_with_a_warning(self):
        with pytest.warns(PlainnetWarning, match=r"\(6, 8, 1\).*\(6, 8, 3\)"):
            np.testing.assert_array_equal(as_images(GREY, (6, 8, 3)), np.stack([GREY] * 3, axis=3))
        with pytest.warns(PlainnetWarning):
            assert (as_images(np.full((2, 9, 9, 3), 70), (3, 2, 1)) == np.full((2, 3, 2, 1), 70)).all()

    def test_one_colour_image_is_never_taken_for_a_stack(self):
        np.testing.assert_array_equal(as_images(COLOUR[0], (6, 8, 3)), COLOUR[:1])
        with pytest.raises(InputError, match="one colour image"):
            as_images(COLOUR[0], (12, 16, 3))

    def test_no_images(self):
        assert as_images(np.empty((0, 6, 8)), (6, 8, 1)).shape == (0, 6, 8, 1)


class TestFiles:
    def test_a_folder_per_class(self, tmp_path, caplog):
        names = ["cat/a.png", "cat/more/b.PNG", unicodedata.normalize("NFD", "mèo/c.png")]
        for name, image in zip(names, COLOUR, strict=False):
            save(tmp_path / name, image)
        for stray in (".DS_Store", "cat/._a.png", "cat/Thumbs.db", "__MACOSX/cat/a.png", "cat/d.heic"):
            (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / stray).write_text("not an image")
        with caplog.at_level(logging.INFO, "plainnet"):
            found = read_pixels(tmp_path)
        np.testing.assert_array_equal(found.images, COLOUR[:3])
        assert found.require_labels().tolist() == ["cat", "cat", "mèo"] and found.file_names == names
        assert "1 file(s)" in caplog.text and "d.heic" in caplog.text

    def test_links_are_followed_but_not_in_circles(self, tmp_path):
        save(tmp_path / "store/a.png", GREY[0])
        (tmp_path / "set").mkdir()
        (tmp_path / "set/cat").symlink_to(tmp_path / "store")
        (tmp_path / "store/back").symlink_to(tmp_path / "set")
        assert read_pixels(tmp_path / "set").file_names == ["cat/a.png"]

    @pytest.mark.parametrize(
        ("names", "message"),
        [
            (["a.png", "b.png"], "no class's folder: a.png, b.png"),
            (["cat/a.png", "cover.png"], "no class's folder: cover.png"),
            (["test/cat/a.png", "train/cat/a.png"], "splits, not classes"),
        ],
    )
    def test_other_layouts_are_read_without_labels(self, tmp_path, names, message):
        for name in names:
            save(tmp_path / name, GREY[0])
        found = read_pixels(tmp_path)
        assert found.file_names == names and found.labels is None
        with pytest.raises(InputError, match=message):
            found.require_labels()

    def test_every_mode_of_one_picture_gives_the_same_pixels(self, tmp_path):
        grey = Image.fromarray(GREY[0])
        for mode in ("L", "LA", "P", "RGB", "RGBA"):
            save(tmp_path / f"{mode}.png", grey.convert(mode))
        save(tmp_path / "deep.png", GREY[0].astype(np.uint16) * 257)
        save(tmp_path / "a.bmp", grey)
        save(tmp_path / "a.gif", grey)
        save(tmp_path / "really_webp.jpg", grey, format="WEBP", lossless=True)
        np.testing.assert_array_equal(read_pixels(tmp_path).images, np.tile(GREY[0, ..., None], (9, 1, 1, 1)))

    def test_transparency_shows_white(self, tmp_path):
        save(tmp_path / "alpha.png", Image.new("RGBA", (4, 4), (9, 99, 9, 0)))
        save(tmp_path / "grey.png", Image.new("LA", (4, 4), (9, 0)))
        save(tmp_path / "palette.png", Image.new("P", (4, 4), 0), transparency=0)
        assert (read_pixels(tmp_path, (2, 2, 3)).images == 255).all()

    def test_a_cmyk_jpeg_keeps_its_colour(self, tmp_path):
        path = save(tmp_path / "print.jpg", Image.new("CMYK", (16, 16), (0, 255, 255, 0)))
        np.testing.assert_allclose(read_pixels(path, (1, 1, 3)).images.ravel(), [255, 0, 0], atol=3)

    @pytest.mark.parametrize("suffix", ["jpg", "png"])
    @pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, -1)])
    def test_exif_rotation_is_undone(self, tmp_path, suffix, orientation, turns):
        upright = np.kron(GREY[0, :3, :2], np.ones((8, 8), np.uint8))
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        found = read_pixels(save(tmp_path / f"a.{suffix}", np.rot90(upright, turns), exif=exif, quality=95))
        np.testing.assert_allclose(found.images[0, ..., 0].astype(int), upright, atol=2)

    def test_mixed_sizes_come_to_a_small_shape_of_the_usual_proportions(self, tmp_path):
        for name, size in {"a": (1600, 400), "b": (800, 200), "c": (30, 90)}.items():
            save(tmp_path / f"{name}.jpg", Image.new("RGB", size, (200, 40, 90)))
        save(tmp_path / "d.png", Image.new("L", (800, 200), 77))
        images = read_pixels(tmp_path).images
        assert images.shape == (4, 32, 128, 3) and (images[3] == 77).all()
        assert np.abs(images[:3].astype(int) - (200, 40, 90)).max() <= 2
        np.testing.assert_array_equal(read_pixels(tmp_path / "a.jpg", (32, 128, 3)).images, images[:1])

    @pytest.mark.parametrize("suffix", ["jpg", "png"])
    @pytest.mark.parametrize("share_kept", [0, 0.02, 0.8])
    def test_a_broken_image_is_named(self, tmp_path, suffix, share_kept):
        save(tmp_path / "cat/fine.png", GREY[0])
        path = save(tmp_path / f"cat/broken.{suffix}", np.tile(COLOUR[0], (9, 9, 1)))
        path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share_kept)])
        with pytest.raises(InputError, match=f"broken.{suffix}"):
            read_pixels(tmp_path)

    @pytest.mark.parametrize("side", [9_000, 12_000, 100_000])
    def test_an_oversized_image_is_named_from_its_header(self, tmp_path, side):
        path = save(tmp_path / "huge.png", GREY[0])
        content = bytearray(path.read_bytes())
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"huge\.png has more than 80,000,000 pixels"):
            read_pixels(tmp_path)

    def test_folders_without_images(self, tmp_path):
        with pytest.raises(InputError, match="does not exist"):
            read_pixels(tmp_path / "absent")
        (tmp_path / "table.csv").touch()
        with pytest.raises(InputError, match=r"no images .* only table\.csv"):
            read_pixels(tmp_path)
        (tmp_path / "train-images-idx3-ubyte.gz").touch()
        with pytest.raises(InputError, match=r"Give the path of one of them: .*train-images"):
            read_pixels(tmp_path)


class TestIdx:
    @given(st.sampled_from(["-", "."]), st.booleans(), st.booleans(), st.sampled_from([GREY, COLOUR]))
    def test_labels_are_found_beside(self, tmp_path_factory, mark, zip_images, zip_labels, images):
        def write(name, array, zipped):
            path = folder / (name + ".gz" * zipped)
            path.write_bytes(gzip.compress(idx_bytes(array)) if zipped else idx_bytes(array))
            return path

        folder = tmp_path_factory.mktemp("idx")
        path = write(f"train-images{mark}idx{images.ndim}-ubyte", images, zip_images)
        assert is_image_source(path) and read_pixels(path).labels is None
        write(f"train-labels{mark}idx1-ubyte", GREY[:, 0, 0], zip_labels)
        found = read_pixels(path)
        np.testing.assert_array_equal(found.images.reshape(images.shape), images)
        np.testing.assert_array_equal(found.labels, GREY[:, 0, 0])

    @pytest.mark.parametrize(
        ("suffix", "content", "message"),
        [
            ("", idx_bytes(GREY)[:-1], "too short"),
            ("", idx_bytes(GREY) + b"!", "too long"),
            ("", idx_bytes(GREY)[:9], "cannot be read"),
            ("", b"a,b\n1,2\n", "not an IDX file"),
            ("", idx_bytes(GREY[:, 0, 0]), "give the images file"),
            ("", b"\0\0\x08\x03" + struct.pack(">3I", 2**31, 28, 28), "4 GiB"),
            ("", b"\0\0\x08\x03" + struct.pack(">3I", 5_000_000, 28, 28), "too short"),
            (".gz", gzip.compress(idx_bytes(GREY), mtime=0)[:-4], "cannot be read"),
        ],
        ids=range(8),
    )
    def test_a_damaged_file_is_named(self, tmp_path, suffix, content, message):
        path = tmp_path / f"a-images-idx3-ubyte{suffix}"
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"a-images.*{message}"):
            read_pixels(path)

    def test_labels_of_another_length_are_refused(self, tmp_path):
        (tmp_path / "images.idx").write_bytes(idx_bytes(GREY))
        (tmp_path / "labels.idx").write_bytes(idx_bytes(GREY[:4, 0, 0]))
        with pytest.raises(InputError, match=r"\(4,\).*5 images"):
            read_pixels(tmp_path / "images.idx")

    def test_fashion_mnist(self, fashion_mnist):
        found = read_pixels(fashion_mnist / "t10k-images-idx3-ubyte.gz")
        assert found.images.shape == (10_000, 28, 28, 1)
        assert np.bincount(found.labels).tolist() == [1000] * 10


def test_tables_are_not_image_sources(tmp_path):
    assert is_image_source(tmp_path) and is_image_source("IMG_1.JPG")
    assert not any(map(is_image_source, ["a.csv.gz", "price_idx.csv", "images.parquet"]))


class TestSixteenBits:
    DEEP = GREY.astype(np.uint16) * 16  # as a 12-bit scanner stores them

    @pytest.mark.parametrize("deep", [DEEP, GREY.astype(np.uint16)], ids=["12 bits", "8 bits"])
    def test_the_bits_in_use_are_kept(self, tmp_path, deep):
        for number, image in enumerate(deep):
            save(tmp_path / f"{number}.png", image)
        for images in (read_pixels(tmp_path).images, infer_table(deep).images):
            np.testing.assert_allclose(images[..., 0].astype(int), GREY, atol=1)

    def test_a_later_dark_image_is_scaled_as_training_was(self, tmp_path):
        schema, dark = infer_table(self.DEEP).schema, np.full((1, 6, 8), 160, np.uint16)
        path = save(tmp_path / "dark.png", dark[0])
        assert (conform_table(dark, schema).images == 10).all()
        assert (read_pixels(path, schema.image_shape, schema.tones).images == 10).all()
        with pytest.raises(InputError, match=r"row 0 has pixels from 16000 .* 0 to 4,095 as in training"):
            conform_table(dark * 100, schema)
        hot = self.DEEP.copy()
        hot[2, 0, 0] = 60_000
        with pytest.warns(PlainnetWarning, match="row 2 has pixels above 4,095"):
            assert conform_table(hot, schema).images[2, 0, 0, 0] == 255

    def test_an_older_model_keeps_the_high_byte(self, tmp_path):
        path = save(tmp_path / "a.png", np.full((6, 8), 1000, np.uint16))
        assert (read_pixels(path, (6, 8, 1)).images == 3).all()

    def test_a_folder_is_read_alike_for_training_scoring_and_predicting(self, tmp_path):
        for number, image in enumerate(self.DEEP):
            save(tmp_path / f"{number % 2}/{number}.png", image)
        reading = ReadOptions()
        trained = load_dataset(tmp_path, [None], reading)
        scored = load_for_scoring(tmp_path, reading, Expected.like(trained))
        ((predicted, _),) = predicting._unlabelled_chunks(
            tmp_path, reading, Streaming(), trained.table.schema, ()
        )
        np.testing.assert_array_equal(scored.table.images, trained.table.images)
        np.testing.assert_array_equal(predicted.images, trained.table.images)
