"""Keeping a model file from naming a network share.

Windows signs in to a share's server as soon as anything looks at a path on it, and so sends the user's
credentials there. A path that a file brings is therefore replaced as the file is opened, on every system.
"""

import re
from collections.abc import Mapping
from typing import Any

# Two slashes first, as in \\server\share, //server/share and \\?\UNC\server. After "@" comes a hub's
# revision, which is joined to the path of its cache.
# Or the \??\ of \??\UNC\server, wherever it is: tidying a path such as \a\..\??\UNC brings it to the front.
_SHARE = re.compile(r"(?:^|@)[\\/]{2}|[\\/]\?\?[\\/]")


def is_on_a_share(path: object) -> bool:
    return isinstance(path, str) and _SHARE.search(path) is not None


def without_shares(settings: Mapping[str, Any]) -> dict[str, Any]:
    """An estimator's parameters or a candidate's settings, with no share in those that are paths."""
    local = dict(settings)
    if is_on_a_share(local.get("checkpoint")):
        local["checkpoint"] = None
    if "pretrained" in local:
        local["pretrained"] = _local_choice(local["pretrained"])
    return local


def last_part(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _local_choice(choice: Any) -> Any:
    """One encoder's address, or those of several columns. A share becomes a folder of its name, here."""
    if isinstance(choice, Mapping):
        return {column: _local_choice(address) for column, address in choice.items()}
    if isinstance(choice, list | tuple | set):
        return type(choice)(map(_local_choice, choice))
    return f"./{last_part(choice)}" if is_on_a_share(choice) else choice
