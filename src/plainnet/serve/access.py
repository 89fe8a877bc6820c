"""Who may ask: the bearer token, and the names under which the server answers."""

import hmac
import re
from collections.abc import Iterable
from functools import lru_cache

from starlette.requests import Request

from plainnet.serve.requests import RequestError

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_NAME_AND_PORT = re.compile(r"(\[[^]]*\]|[^:]*)(?::\d*)?")


class Access:
    def __init__(self, token: str | None, allowed_hosts: Iterable[str] | None) -> None:
        """With no `allowed_hosts`, every name is allowed."""
        self._token = token.encode(errors="surrogateescape") if token else None
        self._hosts: set[str] | None = None
        if allowed_hosts is not None:
            names = [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts
            self._hosts = {*_LOOPBACK_NAMES, *map(_bare_name, names)}

    def check_host(self, request: Request) -> None:
        """A request with no Host at all, such as a load balancer's probe, is from no browser."""
        if self._hosts is None or (host := request.headers.get("host")) is None:
            return
        if _bare_name(host) not in self._hosts:
            raise RequestError(
                400,
                "The server was not told of the name in this request's Host header. Give it that name, "
                "with --allow-host or create_app's allowed_hosts.",
            )

    def check_token(self, request: Request) -> None:
        if self._token is None:
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            given.encode("latin-1").strip(), self._token
        ):
            raise RequestError(401, "Send the server's token, as Authorization: Bearer TOKEN.")


@lru_cache(maxsize=16)
def _bare_name(host: str) -> str:
    """Without its port, case, final dot, or an IPv6 address's brackets."""
    parts = _NAME_AND_PORT.fullmatch(host)
    return (parts[1] if parts else host).strip("[]").removesuffix(".").lower()
