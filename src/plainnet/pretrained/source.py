"""Finding a pretrained model's files, in a folder or on the Hugging Face Hub. Only data files are read."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plainnet.pretrained.architectures import ARCHITECTURES, Architecture
from plainnet.pretrained.whereabouts import remember, remembered
from plainnet.support.errors import InputError, notice, require, warn
from plainnet.support.extras import require_extra
from plainnet.support.wording import listed

FOLDER_VARIABLE = "PLAINNET_ENCODERS"
CONFIG, WEIGHTS = "config.json", "model.safetensors"
INPUT_FILES = {"text": "tokenizer.json", "image": "preprocessor_config.json"}

_COMMIT = re.compile("[0-9a-f]{40}")
_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")
_LOCAL_ADDRESS = re.compile(r"([^/\\]+)@sha256:([0-9a-f]{64})")  # a folder's own name, and its checksum


@dataclass(frozen=True)
class Pin:
    """Exactly which model a set of features came from."""

    name: str  # on the hub; or a folder's absolute path, of which a model file keeps only the last part
    revision: str  # the hub's commit; empty for a folder
    checksum: str  # SHA-256 over the files that are read

    def __post_init__(self) -> None:
        require(
            re.fullmatch("[0-9a-f]{64}", self.checksum)
            and (not self.revision or (_COMMIT.fullmatch(self.revision) and _HUB_NAME.fullmatch(self.name))),
            "A pretrained encoder has no valid name, revision and checksum.",
        )

    @property
    def address(self) -> str:
        """For `find_source`."""
        if self.revision:
            return f"{self.name}@{self.revision}"
        return self.name if self.is_path else f"{self.name}@sha256:{self.checksum}"

    @property
    def is_path(self) -> bool:
        return not self.revision and self.name != _short(self.name)

    def __str__(self) -> str:
        return f"{self.name} at revision {self.revision[:12]}" if self.revision else self.name


@dataclass(frozen=True)
class Source:
    pin: Pin
    folder: Path
    config: dict[str, Any]

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.config["model_type"]]

    @property
    def input_file(self) -> Path:
        return self.folder / INPUT_FILES[self.architecture.modality]


def find_source(address: str) -> Source:
    """The model that a user asked for: a folder, or else a name on the hub, with any "@revision"."""
    _require_packages()
    if (folder := Path(address).expanduser()).is_dir():
        return _in_folder(folder, str(folder.resolve()), "")
    if local := _LOCAL_ADDRESS.fullmatch(address):
        return open_pinned(Pin(local[1], "", local[2]))
    name, _, revision = address.partition("@")
    if shelved := _shelved(name):
        exact = _COMMIT.fullmatch(revision) and _HUB_NAME.fullmatch(name)
        return _in_folder(shelved, *((name, revision) if exact else (str(shelved.resolve()), "")))
    require(
        _HUB_NAME.fullmatch(name),
        f"The pretrained encoder {name!r} is neither a folder nor a name on the Hugging Face Hub.",
    )
    return _from_hub(name, revision or "main", download=True, way_out="Check the name, or give a folder.")


def open_pinned(pin: Pin, download: bool = False) -> Source:
    """The very model that a model was trained on. No request is made unless `download` is set."""
    _require_packages()
    if shelved := _shelved(pin.name):
        return _unchanged(_in_folder(shelved, pin.name, pin.revision), pin)
    if pin.revision:
        return _unchanged(_from_hub(pin.name, pin.revision, download, _way_out(pin.name)), pin)
    faults = []
    for folder in [Path(pin.name)] if pin.is_path else remembered(pin.name, pin.checksum):
        try:
            require(
                folder.is_dir(),
                f"The model needs the pretrained encoder in {folder}, which does not exist. "
                + _way_out(pin.name),
            )
            return _unchanged(_in_folder(folder, pin.name, ""), pin)
        except InputError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]
    raise InputError(
        f"The model needs the pretrained encoder {pin}, which was a local folder and so cannot be fetched. "
        + _way_out(pin.name)
    )


def _unchanged(found: Source, pin: Pin) -> Source:
    require(
        found.pin == pin,
        f"The pretrained encoder in {found.folder} is not the {pin} that the model was trained on: its "
        f"checksum is {found.pin.checksum[:12]}, not {pin.checksum[:12]}. Restore its files, or fit again.",
    )
    return found


def portable_pin(pin: Pin) -> Pin:
    """The pin for a model file, which names no path. The user's cache gets a note of the folder instead."""
    if not pin.is_path:
        return pin
    if (folder := Path(pin.name)).is_dir():
        try:
            remember(folder, pin.checksum)
        except InputError as error:
            warn(f"{error} To use the saved model, set {FOLDER_VARIABLE} to {folder.parent}.")
    return replace(pin, name=_short(pin.name))


def portable_address(address: str) -> str:
    """An address for a model file, which names no path. `find_source` finds the same encoder by it."""
    if (folder := Path(address).expanduser().resolve()).is_dir():
        with suppress(InputError):
            return portable_pin(_in_folder(folder, str(folder), "").pin).address
    elif _LOCAL_ADDRESS.fullmatch(address) or _HUB_NAME.fullmatch(address.partition("@")[0]):
        return address
    return f"./{folder.name}"  # it has gone or is no encoder. A bare name would be looked for on the hub.


def _short(name: str) -> str:
    return re.split(r"[/\\]", name)[-1]


def _shelved(name: str) -> Path | None:
    shelf = os.environ.get(FOLDER_VARIABLE)
    return folder if shelf and (folder := Path(shelf, _short(name))).is_dir() else None


def _require_packages() -> None:
    require_extra("pretrained", "huggingface_hub", "onnx", "onnxruntime", "tokenizers")


def _way_out(name: str) -> str:
    return (
        f"Put its files in a folder named {_short(name)}, and set {FOLDER_VARIABLE} to the folder above that."
    )


def _from_hub(name: str, revision: str, download: bool, way_out: str) -> Source:
    """From the hub's local cache, and else from the hub if `download` is set. `way_out` ends any error.

    The configuration comes first, so that no weights are fetched for a model that cannot be run.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    announced = False

    def fetch(file: str, revision: str) -> Path:
        nonlocal announced
        if isinstance(held := try_to_load_from_cache(name, file, revision=revision), str):
            return Path(held)
        require(
            download,
            f"The model needs the pretrained encoder {name} at revision {revision[:12]}, which is not on "
            "this machine. To get it from the Hugging Face Hub, run `plainnet fetch MODEL`, or pass "
            f"download=True to load or Predictor. Or work offline. {way_out}",
        )
        if not announced:
            announced = True
            notice(
                f"Fetching the pretrained encoder {name} at revision {revision[:12]} "
                "from the Hugging Face Hub."
            )
        try:
            return Path(hf_hub_download(name, file, revision=revision))
        except Exception as error:  # the client raises many types, which change with its HTTP library
            raise InputError(
                f"The {file} of the pretrained encoder {name} could not be fetched from the Hugging Face Hub "
                f"({type(error).__name__}). {way_out}"
            ) from error

    folder = fetch(CONFIG, revision).parent  # named after the commit
    modality = ARCHITECTURES[_read_config(folder, name)["model_type"]].modality
    for file in (INPUT_FILES[modality], WEIGHTS):
        fetch(file, folder.name)
    return _in_folder(folder, name, folder.name)


def _in_folder(folder: Path, name: str, revision: str) -> Source:
    config, digest = _read_config(folder, name), hashlib.sha256()
    for file in (CONFIG, INPUT_FILES[ARCHITECTURES[config["model_type"]].modality], WEIGHTS):
        with _existing(folder / file).open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return Source(Pin(name, revision, digest.hexdigest()), folder, config)


def _existing(path: Path) -> Path:
    require(
        path.is_file(),
        f"{path.parent} has no {path.name}. A pretrained encoder's folder holds {CONFIG}, {WEIGHTS}, and "
        f"{INPUT_FILES['text']} or {INPUT_FILES['image']}, as transformers' save_pretrained writes them.",
    )
    return path


def _read_config(folder: Path, name: str) -> dict[str, Any]:
    try:
        config = json.loads(_existing(folder / CONFIG).read_bytes())
    except (json.JSONDecodeError, UnicodeError) as error:
        raise InputError(f"{folder / CONFIG} is not JSON: {error}.") from error
    kind = str(config.get("model_type") if isinstance(config, dict) else None)
    require(
        kind in ARCHITECTURES,
        f"The pretrained encoder {name} is a {kind!r} model. "
        f"plainnet runs {listed(list(ARCHITECTURES), 10)}.",
    )
    usual = {"hidden_act": "gelu", "activation": "gelu", "position_embedding_type": "absolute"}
    for key, value in (usual | {"use_swiglu_ffn": False, "is_decoder": False}).items():
        require(
            config.get(key, value) == value,
            f"The pretrained encoder {name} has {key} = {config.get(key)!r}, "
            f"and plainnet runs only {value!r}.",
        )
    return config
