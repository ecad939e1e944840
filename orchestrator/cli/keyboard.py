"""Reads standard input a line at a time, without holding up the gateway."""

import asyncio
import io
import sys
import threading
from contextlib import suppress


async def read_line() -> bytes:
    """Empty at the end of input."""
    loop = asyncio.get_running_loop()
    line: asyncio.Future[bytes] = loop.create_future()

    def deliver(read: bytes) -> None:
        if not line.done():
            line.set_result(read)

    def wait_for_it() -> None:
        read = b""
        with suppress(OSError, ValueError):
            # Unbuffered: Python aborts at exit if a thread still holds a buffer's lock.
            if sys.stdin and isinstance(buffer := sys.stdin.buffer, io.BufferedReader):
                read = buffer.raw.readline()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(deliver, read)

    # Not the loop's executor, whose threads are waited for even after Ctrl-C.
    threading.Thread(target=wait_for_it, daemon=True).start()
    return await line
