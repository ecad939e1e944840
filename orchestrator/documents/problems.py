"""Going on after an error, so that the user gets them all at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.errors import BadInput, Diagnostic


class Problems(list[Diagnostic]):
    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self.extend(error.diagnostics)

    def error(self) -> BadInput:
        """Each problem once: files in the order met, then by line."""
        rank = {file: n for n, file in enumerate(dict.fromkeys(each.file for each in self))}
        return BadInput(*sorted(dict.fromkeys(self), key=lambda d: (rank[d.file], d.line or 0)))

    def raise_any(self) -> None:
        if self:
            raise self.error()
