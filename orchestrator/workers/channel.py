"""A process that answers each line of JSON with one line of JSON."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from orchestrator.serial import to_json
from orchestrator.workers.process import Command, Process, ProcessFailed

LINE_LIMIT = 16 * 2**20
EXIT_SECONDS = 1


class Channel:
    """Any line that is not a JSON object counts as something that the process printed."""

    process: Process

    def __init__(self) -> None:
        self._partial = bytearray()
        self._answer: asyncio.Future[dict[str, Any]] | None = None
        self._fault: str | None = None
        self.spoke_unasked = False
        self._watch: asyncio.Task[None]

    @classmethod
    async def open(
        cls,
        command: Command,
        cwd: Path,
        environment: Mapping[str, str],
        inherited: Sequence[int] = (),
    ) -> Self:
        channel = cls()
        channel.process = await Process.start(
            command, cwd, environment, channel._receive, inherited
        )
        channel._watch = asyncio.create_task(channel._await_end())
        return channel

    @property
    def usable(self) -> bool:
        return self._fault is None and not self.process.ended.is_set()

    async def ask(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """A question that gets no answer, even by cancellation, ends the process."""
        try:
            if self._fault:
                raise ProcessFailed(self._fault)
            self._answer = asyncio.get_running_loop().create_future()
            self.process.write(to_json(request).encode() + b"\n")
            return await self._answer
        except BaseException:
            self._fault = self._fault or "was stopped"
            await self.close()
            raise

    async def close(self) -> None:
        """One that is sound and idle gets a moment to exit by itself, at the end of its input."""
        is_sound = self.usable
        self._fault = self._fault or "was stopped"
        try:
            if is_sound:
                self.process.close_stdin()
                await self.process.ends_within(EXIT_SECONDS)
        finally:
            await self.process.stop()
        await self._watch

    async def _await_end(self) -> None:
        await self.process.wait()
        self._receive(b"\n")
        self._fail(self.process.ending)

    def _fail(self, fault: str) -> None:
        self._fault = self._fault or fault
        if self._answer and not self._answer.done():
            self._answer.set_exception(ProcessFailed(self._fault))

    def _receive(self, data: bytes) -> None:
        self._partial += data
        if len(self._partial) > LINE_LIMIT:
            self._partial.clear()
            self._fail(f"answered with more than {LINE_LIMIT // 2**20} MiB")
        elif b"\n" in data:
            *lines, self._partial = self._partial.split(b"\n")
            for line in filter(None, lines):
                self._take(bytes(line))

    def _take(self, line: bytes) -> None:
        try:
            answer = json.loads(line)
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict):
            self.process.keep(line + b"\n")
        elif self._answer and not self._answer.done():
            self._answer.set_result(answer)
        else:
            self.process.keep(line + b"\n")
            self.spoke_unasked = True
            self._fail("wrote a line of JSON that answers no message; send logs to stderr")
