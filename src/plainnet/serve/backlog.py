"""The requests under way in one worker: the memory that they hold, and their turns at the model."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from plainnet.serve.requests import RequestError

Result = TypeVar("Result")

TRANSFER_SECONDS = 20  # for a body to arrive, and for an answer to be taken
WAITING_SECONDS = 10  # for a turn at the model
MAX_REQUESTS = 1_000
MAX_HELD_BYTES = 128 * 2**20  # in large bodies and answers, or room for `_FEWEST_BODIES` of the largest

_FEWEST_BODIES = 8
_SMALL_BYTES = 2**16  # so much of a body or an answer is not counted, so large ones cannot shut out the small


def _overloaded() -> RequestError:
    return RequestError(503, "The server is overloaded. Try again.")


class Backlog:
    """Only the event loop calls it, so its counts need no lock."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._most_held = max_bytes, max(MAX_HELD_BYTES, _FEWEST_BODIES * max_bytes)
        self._requests = self._turns = self._held = 0
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="plainnet-predict")

    @asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        """Yields the whole body, which counts as held until the block ends."""
        if (stated := request.headers.get("content-length", "")).isdecimal():
            self._check_size(int(stated[:20]))
        if self._requests >= MAX_REQUESTS:
            raise _overloaded()
        self._requests += 1
        body, held = bytearray(), 0
        try:
            try:
                async with asyncio.timeout(TRANSFER_SECONDS):
                    async for chunk in request.stream():
                        self._check_size(size := len(body) + len(chunk))
                        if size > _SMALL_BYTES:
                            self._hold(size - held)
                            held = size
                        body += chunk
            except ClientDisconnect:
                raise RequestError(400, "The body was cut short.") from None
            except TimeoutError:
                raise RequestError(
                    408, f"The body did not arrive within {TRANSFER_SECONDS} seconds."
                ) from None
            whole = bytes(body)
            body.clear()
            yield whole
        finally:
            self._requests -= 1
            self._held -= held

    async def in_turn(self, work: Callable[[], Result], is_quick: bool) -> Result:
        """Do one piece of work at a time, on a thread, so that the loop goes on answering.

        Quick work that need not wait is done on the loop, since the handing over would take longer.
        """
        if is_quick and not self._turns:
            return work()
        self._turns += 1
        turn = self._thread.submit(work)
        try:
            await asyncio.wait([result := asyncio.wrap_future(turn)], timeout=WAITING_SECONDS)
            if turn.cancel():  # which fails once it has begun
                raise _overloaded()
            return await result
        finally:
            turn.cancel()
            self._turns -= 1

    def response(self, content: bytes | bytearray) -> Response:
        """For this JSON. A large one counts as held until the client has taken it."""
        if len(content) <= _SMALL_BYTES:
            return Response(bytes(content), media_type="application/json")
        self._hold(size := min(len(content), self._most_held))

        def release() -> None:
            self._held -= size

        return _LargeResponse(content, release)

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise RequestError(413, f"The body is over the limit of {self._max_bytes:,} bytes.")

    def _hold(self, size: int) -> None:
        if self._held + size > self._most_held:
            raise _overloaded()
        self._held += size


class _LargeResponse(Response):
    """It goes in pieces, at the client's pace. Whole, it would wait uncounted in the server's buffer."""

    media_type = "application/json"

    def __init__(self, content: bytes | bytearray, release: Callable[[], None]) -> None:
        super().__init__(headers={"Content-Length": str(len(content))})
        self._content, self._release = content, release

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with suppress(TimeoutError):  # the server closes a connection whose response is left unfinished
                async with asyncio.timeout(TRANSFER_SECONDS):
                    await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                    for start in range(0, len(self._content), _SMALL_BYTES):
                        end = start + _SMALL_BYTES
                        piece = {
                            "body": bytes(self._content[start:end]),
                            "more_body": end < len(self._content),
                        }
                        await send({"type": "http.response.body"} | piece)
        finally:
            self._release()
