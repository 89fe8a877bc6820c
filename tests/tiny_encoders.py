"""Pretrained encoders of a few thousand random weights, as transformers saves them, and photos for them."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

MINI = "sentence-transformers/all-MiniLM-L6-v2"  # the smallest that knows English
WORDS = "quick and kind slow très but good bad film day , the".split()  # noqa: SIM905
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}


@cache
def tiny(kind="bert", seed=0):
    """The folder of a model of this `model_type`."""
    import tokenizers
    import torch
    import transformers

    root = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    folder, sizes = Path(root, f"tiny-{kind}"), dict(_SIZES)
    if kind in ("vit", "dinov2"):
        sizes |= {"patch_size": 32, "image_size": 224 if kind == "vit" else 160}
    else:
        sizes |= {"vocab_size": 4 + len(WORDS), "max_position_embeddings": 200, "hidden_dim": 64}
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():  # the usual zeros and ones would hide a bias or a scale that went unused
        for weight in model.parameters():
            mean = float((weight == 1).all())
            weight.normal_(mean, 0.02 if weight.ndim == 4 else 0.15, generator=generator)
    model.save_pretrained(folder)
    if "patch_size" in sizes:
        (folder / "preprocessor_config.json").write_text(
            '{"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}'
        )
    else:
        vocabulary = {word: at for at, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *WORDS])}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
        )
        tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def photos(count, seed=0):
    """PIL images of mixed sizes, red and blue by turns, and their labels."""
    rng, labels = np.random.default_rng(seed), (["red", "blue"] * count)[:count]
    images = []
    for label in labels:
        pixels = rng.integers(0, 120, (*rng.integers(12, 30, 2), 3), np.uint8)
        pixels[..., 0 if label == "red" else 2] += 120
        images.append(Image.fromarray(pixels))
    return images, labels


def photo_folder(folder, count=40, seed=0):
    """A folder for each class. Returns the paths, relative to `folder`, and the labels."""
    images, labels = photos(count, seed)
    paths = [f"{label}/{number:03}.png" for number, label in enumerate(labels)]
    for image, path in zip(images, paths, strict=True):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / path)
    return paths, labels
