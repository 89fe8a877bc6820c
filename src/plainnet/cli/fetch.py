"""`plainnet fetch`."""

from plainnet.cli.options import Model
from plainnet.cli.output import show


def fetch(model: Model) -> None:
    """Download the pretrained encoder that a saved model needs."""
    from plainnet.model.encoder_files import fetch_encoders
    from plainnet.model.file import read_model

    _, _, fitted = read_model(model)
    sources = fetch_encoders(fitted)
    for source in sources:
        show(f"The pretrained encoder {source.pin} is in {source.folder}.")
    if not sources:
        show(f"{model} needs no pretrained encoder.")
