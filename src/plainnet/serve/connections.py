"""Closing stalled connections. uvicorn would wait for ever for a request's headers, or for a slow reader."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALLED_SECONDS = 25
MAX_HEADER_BYTES = 2**16


class TimedConnection(HttpToolsProtocol):
    """A clock runs whenever the server is waiting for the client, and the connection ends if it runs out."""

    _clock: asyncio.TimerHandle | None = None
    _header_bytes: int | None = 0  # None while a body arrives

    def _start_clock(self) -> None:
        self._clock = self._clock or self.loop.call_later(STALLED_SECONDS, self.transport.abort)

    def _stop_clock(self) -> None:
        if self._clock:
            self._clock.cancel()
            self._clock = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_clock()

    def data_received(self, data: bytes) -> None:
        """Headers are parsed only up to their limit, however many bytes arrive at once."""
        while data and not self.transport.is_closing():
            if self._header_bytes == MAX_HEADER_BYTES:
                self.send_400_response(f"The headers are over the limit of {MAX_HEADER_BYTES:,} bytes.")
                return
            count = len(data)
            if self._header_bytes is not None:
                count = min(count, MAX_HEADER_BYTES - self._header_bytes)
                self._header_bytes += count
            super().data_received(data[:count])
            data = data[count:]

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()
        if not (self.cycle.response_complete or self.flow.write_paused):  # so it is the server's turn
            self._stop_clock()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_clock()

    def on_response_complete(self) -> None:
        self._stop_clock()
        self._start_clock()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)
