"""Features kept on disk between fits, under a hash of the model and the text or photo."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np

from plainnet.support.errors import notice, require
from plainnet.support.files import PRIVATE_FILE, cache_root

MAX_BYTES = 2 << 30
SWITCH_VARIABLE = "PLAINNET_FEATURE_STORE"

_KEYS_A_QUERY = 500


def is_switched_on() -> bool:
    setting = os.environ.get(SWITCH_VARIABLE) or "on"
    require(setting in ("on", "off"), f"{SWITCH_VARIABLE} must be on or off, not {setting!r}.")
    return setting == "on"


def _checksum(key: bytes, vector: bytes) -> bytes:
    """It covers the key too, so that a vector under another row's key is not believed."""
    return hashlib.sha256(key + vector).digest()[:16]


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    path = cache_root() / "features.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(PRIVATE_FILE)  # SQLite gives its journal the same permissions
    path.chmod(PRIVATE_FILE)  # if the file was there already
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        database.execute("BEGIN IMMEDIATE")  # so that two fits do not both make the table
        if "checksum" not in (column[1] for column in database.execute("PRAGMA table_info(features)")):
            database.execute("DROP TABLE IF EXISTS features")  # its vectors cannot be checked
            database.execute("CREATE TABLE features (key BLOB UNIQUE, vector BLOB, checksum BLOB)")
        yield database


@contextmanager
def _doing_without() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        notice(f"Features are not kept between fits, since {cache_root()} cannot be used: {error}.")


def stored(keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
    """The features that are kept for any of these keys. A damaged one is left out, and so is made again."""
    found: dict[bytes, np.ndarray] = {}
    with _doing_without(), _opened() as database:
        for start in range(0, len(keys), _KEYS_A_QUERY):
            some = keys[start : start + _KEYS_A_QUERY]
            query = f"SELECT key, vector, checksum FROM features WHERE key IN ({', '.join('?' * len(some))})"
            for key, vector, checksum in database.execute(query, some):
                if isinstance(vector, bytes) and checksum == _checksum(key, vector):
                    found[key] = np.frombuffer(vector, np.float32)
    return found


def store(features: Mapping[bytes, np.ndarray]) -> None:
    """Past `MAX_BYTES`, the oldest tenth make room."""
    with _doing_without(), _opened() as database:
        vectors = {key: vector.tobytes() for key, vector in features.items()}
        rows = [(key, vector, _checksum(key, vector)) for key, vector in vectors.items()]
        database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)
        pages, free, size = (
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        if (pages - free) * size > MAX_BYTES:
            oldest = "SELECT min(rowid) + (max(rowid) - min(rowid)) / 10 FROM features"
            database.execute(f"DELETE FROM features WHERE rowid <= ({oldest})")
