"""Features kept on disk between fits, under a hash of the model and the text or photo."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np

from plainnet.support.errors import notice
from plainnet.support.files import cache_root

MAX_BYTES = 2 << 30

_KEYS_A_QUERY = 500


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    path = cache_root() / "features.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, vector BLOB)")
        yield database


@contextmanager
def _doing_without() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        notice(f"Features are not kept between fits, since {cache_root()} cannot be used: {error}.")


def stored(keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
    found: dict[bytes, np.ndarray] = {}
    with _doing_without(), _opened() as database:
        for start in range(0, len(keys), _KEYS_A_QUERY):
            some = keys[start : start + _KEYS_A_QUERY]
            query = f"SELECT key, vector FROM features WHERE key IN ({', '.join('?' * len(some))})"
            found |= {key: np.frombuffer(vector, np.float32) for key, vector in database.execute(query, some)}
    return found


def store(features: Mapping[bytes, np.ndarray]) -> None:
    """Past `MAX_BYTES`, the oldest tenth make room."""
    with _doing_without(), _opened() as database:
        rows = [(key, vector.tobytes()) for key, vector in features.items()]
        database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)
        pages, free, size = (
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        if (pages - free) * size > MAX_BYTES:
            oldest = "SELECT min(rowid) + (max(rowid) - min(rowid)) / 10 FROM features"
            database.execute(f"DELETE FROM features WHERE rowid <= ({oldest})")
