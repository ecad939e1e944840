"""A shared place for files: a folder, or anything that fsspec can open."""

import os
import re
import secrets
from pathlib import Path
from typing import Protocol

from orchestrator.serial import write_whole


class Store(Protocol):
    """A file is there whole or not at all. A backend may raise any exception."""

    def names(self, folder: str) -> list[str]: ...

    def get(self, name: str) -> bytes: ...

    def put(self, name: str, content: bytes) -> None: ...


def open_store(remote: str, root: Path, *, may_create: bool) -> Store:
    if "://" in remote and not remote.startswith("file://"):
        return _Fsspec(remote)
    return _Folder(root / Path(remote.removeprefix("file://")).expanduser(), may_create)


def without_secrets(text: str) -> str:
    """Drops the credentials and the query of any URL in it."""
    return re.sub(r"(?<=://)[^/\s]*@|\?\S*", "", text)


class _Folder:
    def __init__(self, path: Path, may_create: bool) -> None:
        # A share that is not mounted must not be taken for a team that has spent nothing.
        if may_create and not path.exists():
            path.mkdir(exist_ok=True)
        os.listdir(path)
        self._path = path

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(self._path / folder)
        except FileNotFoundError:
            return []

    def get(self, name: str) -> bytes:
        return (self._path / name).read_bytes()

    def put(self, name: str, content: bytes) -> None:
        write_whole(self._path / name, content)


class _Fsspec:
    def __init__(self, url: str) -> None:
        try:
            from fsspec.core import url_to_fs
        except ImportError:
            raise ImportError("a URL needs fsspec: install the `remote` extra") from None
        self._files, root = url_to_fs(url, skip_instance_cache=True)
        self._root = root.rstrip("/")

    def names(self, folder: str) -> list[str]:
        self._files.invalidate_cache()
        try:
            paths = self._files.ls(f"{self._root}/{folder}", detail=False)
        except FileNotFoundError:
            self._check_reachable()
            return []
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    def get(self, name: str) -> bytes:
        return bytes(self._files.cat_file(f"{self._root}/{name}"))

    def put(self, name: str, content: bytes) -> None:
        target = f"{self._root}/{name}"
        folder = target.rpartition("/")[0]
        if self._files.async_impl:  # the object stores, whose writes are whole by nature
            self._files.pipe_file(target, content)
            return
        draft = f"{folder}/.{secrets.token_hex(8)}.tmp"
        self._files.makedirs(folder, exist_ok=True)
        self._files.pipe_file(draft, content)
        self._files.mv(draft, target)

    def _check_reachable(self) -> None:
        """An empty remote, a missing bucket and a dead web server all say "not found"."""
        self.put("format", b"1\n")
