"""Finished points, kept on disk as they come: a heading, then a line of JSON for each.

A line's key stands for the model, the options and the point together, so a stale line matches
nothing. Lines are only ever added, and one that was cut short is not JSON.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from time import monotonic
from typing import BinaryIO

from mdpdsl.diagnostics import DataError
from mdpdsl.sweeps.points import Answer
from mdpdsl.sweeps.study import Point
from mdpdsl.system import progress
from mdpdsl.system.cache import cache_folder
from mdpdsl.system.files import PathLike, is_stream

_HEADING = b'{"format": "mdpdsl sweep journal", "version": 1}'
_SECONDS_BETWEEN_SYNCS = 2.0  # The most work that a power cut loses. A sync can outlast a point.


class Journal:
    """The answers of earlier runs, and a file for new ones. With no file, nothing is kept."""

    def __init__(self, fingerprint: str, file: BinaryIO | None = None) -> None:
        self._fingerprint = fingerprint
        self._file = file
        self._synced = monotonic()
        self.answers = _read(file) if file else {}

    @property
    def is_kept(self) -> bool:
        return self._file is not None

    def find(self, point: Point) -> Answer | None:
        return self.answers.get(self._key(point)) if self.answers else None

    def add(self, point: Point, answer: Answer) -> None:
        """A full disk ends the journal, and not the sweep."""
        if self._file is None:
            return
        try:
            self._file.write(b"\n" + json.dumps([self._key(point), *answer]).encode())
            if monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
                os.fsync(self._file.fileno())
                self._synced = monotonic()
        except OSError as error:
            _announce_loss(self._file.name, error)
            self._file = None

    def _key(self, point: Point) -> str:
        return sha256(ascii([self._fingerprint, sorted(point.items())]).encode()).hexdigest()[:32]


@contextmanager
def open_journal(fingerprint: str, output: PathLike | None) -> Iterator[Journal]:
    """A journal that stays beside the output or, with none, in the cache until the sweep ends."""
    is_permanent = output is not None and not is_stream(output)
    try:
        path = (
            Path(f"{output}.journal") if is_permanent else _cache() / f"{fingerprint[:32]}.journal"
        )
        file = path.open("a+b", buffering=0)
    except (OSError, RuntimeError) as error:
        if is_permanent:
            reason = getattr(error, "strerror", error)
            raise DataError.of("cannot-write", f"cannot write {path}: {reason}") from None
        _announce_loss("the cache folder", error)
        file = None
    if file is None:
        yield Journal(fingerprint)
        return
    is_obsolete = False
    try:
        with file:
            yield Journal(fingerprint, file)
        is_obsolete = not is_permanent
    finally:
        with suppress(OSError):
            if is_obsolete or _is_empty(path):
                path.unlink()


def _is_empty(path: Path) -> bool:
    return path.stat().st_size == len(_HEADING) and path.read_bytes() == _HEADING


def _cache() -> Path:
    folder = cache_folder("sweeps")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _announce_loss(place: str, error: Exception) -> None:
    reason = getattr(error, "strerror", error)
    progress.announce(f"cannot write to {place} ({reason}), so points are not kept for resuming")


def _read(file: BinaryIO) -> dict[str, Answer]:
    """The answers by key. A heading that is absent or was cut short is completed."""
    file.seek(0)
    if not _HEADING.startswith(heading := file.read(len(_HEADING))):
        raise DataError.of(
            "cannot-write",
            f"{file.name} is in the way: it is not a journal of this version of mdpdsl",
            hint="move it, or choose another name for the output",
        )
    if heading != _HEADING:
        file.write(_HEADING[len(heading) :])
    return dict(filter(None, map(_entry, file.read().splitlines())))


def _entry(line: bytes) -> tuple[str, Answer] | None:
    """A line's key and answer, or None if it is damaged."""
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case [str(key), float(), float(), str() | None, bool(), dict(), dict()] as fields:
                answer = Answer(*fields[1:])
                numbers = [*answer.features.values(), *answer.measures.values()]
                if all(isinstance(number, float) for number in numbers):
                    return key, answer
    return None
