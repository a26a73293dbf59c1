"""The user's own cache, for what is slow to build and never required."""

import os
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mdpdsl.diagnostics import DataError
from mdpdsl.system.files import whole_file


def cache_folder(kind: str, root: str | None = None) -> Path:
    """Where the cache keeps this `kind` of file. It may not exist; with no home, `RuntimeError`."""
    root = root or os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(root or Path.home() / ".cache", "mdpdsl", kind)


def private_folder(kind: str, root: str | None = None) -> Path | None:
    """The cache folder, unless it cannot be made or somebody else could write to it."""
    try:
        folder = cache_folder(kind, root)
        if not folder.is_absolute():
            return None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    if sys.platform != "win32":
        others_may_write = status.st_uid != os.getuid() or status.st_mode & 0o022
        if others_may_write:
            return None
    return folder


def cached(kind: str, name: str, recipe: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, which must depend on `recipe` alone."""
    return cached_in(private_folder(kind), name, recipe, build)


def cached_in(folder: Path | None, name: str, recipe: str, build: Callable[[], bytes]) -> bytes:
    """The file starts with the whole recipe, so two recipes whose names collide are told apart."""
    if folder is None:
        return build()
    header = recipe.encode() + b"\0"
    path = folder / f"{name}.{zlib.crc32(header):08x}"
    with suppress(OSError, zlib.error):
        stored = zlib.decompress(path.read_bytes())  # Its checksum catches a damaged file.
        if stored.startswith(header):
            return stored[len(header) :]
    built = build()
    with suppress(DataError), whole_file(path) as draft:
        draft.write_bytes(zlib.compress(header + built, level=1))
    return built
