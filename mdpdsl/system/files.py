"""Reading users' files, writing results whole, and finding the bundled folders."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, TextIO

from mdpdsl.diagnostics import DEFAULT_LIMITS, DataError, Limits, OptionError, Source

# These are here so that the command knows them without NumPy.
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")  # Tables that are written.
POLICY_SUFFIXES = (*SHEET_SUFFIXES, ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
UNREAD_WORKBOOK_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES, *UNREAD_WORKBOOK_SUFFIXES)

PathLike = str | os.PathLike[str]
SizeLimit = Literal["max_source_bytes", "max_data_bytes"]

_BYTES_READ_AT_ONCE = 2**20
_drafts: set[Path] = set()  # Files that are being written, under a temporary name.


def bundled(folder: str) -> Path:
    """`grammar` or `models`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def split_sheet(path: PathLike) -> tuple[str, str | None]:
    """The file and the sheet of `book.xlsx:prices`. Any other path is a file with no sheet."""
    found = re.fullmatch(r"(?is)(.*\.xls[xm]):([^/\\:]+)", os.fspath(path))
    return (found[1], found[2]) if found else (os.fspath(path), None)


def file_of(path: PathLike) -> Path:
    """A path without the sheet that it may name."""
    return Path(split_sheet(path)[0])


def read_source(
    path: PathLike, limits: Limits = DEFAULT_LIMITS, limit: SizeLimit = "max_source_bytes"
) -> Source:
    """Read a text file. Tables, logs and policies come under the larger `max_data_bytes`."""
    try:
        limits.require(limit, Path(path).stat().st_size, f"{path} has {{count}} bytes")
        with Path(path).open("rb") as file:
            return read_stream(str(path), file, limits, limit)
    except OSError as error:
        message = f"cannot read {path}: {error.strerror}"
        hint = bundled_model_hint(path) if isinstance(error, FileNotFoundError) else None
        raise DataError.of("cannot-read", message, hint=hint) from None


def bundled_model_hint(path: PathLike) -> str | None:
    """How to get a missing file, if a bundled model has its name."""
    name = Path(path).name.removesuffix(".mdp")
    if name not in {each.stem for each in bundled("models").glob("*.mdp")}:
        return None
    return f"`mdpsolve example --save models` writes the bundled models, such as models/{name}.mdp"


def read_stream(name: str, stream: BinaryIO, limits: Limits, limit: SizeLimit) -> Source:
    """Read text that is UTF-8, or UTF-16 or UTF-32 as its byte-order mark says."""
    data = bytearray()
    while piece := stream.read(_BYTES_READ_AT_ONCE):  # One large read would reserve the limit.
        data += piece
        limits.require(limit, len(data), f"{name} has at least {{count}} bytes")
    # RDDL is ASCII but for its comments, which the competitions' files have in older encodings.
    errors = "replace" if name.lower().endswith(".rddl") else "strict"
    try:
        return Source(name, data.decode(json.detect_encoding(data), errors))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        message = f"{name} is not {error.encoding.upper()} text (line {line})"
        raise DataError.of("cannot-read", message, hint="save it as UTF-8") from None


def is_stream(path: PathLike) -> bool:
    """Whether `path` is a device, a pipe, or the file that this process prints to."""
    path = Path(path)
    return (
        path.exists() and not path.is_dir() and bool(_output_descriptor(path) or not path.is_file())
    )


def require_suffix(path: PathLike, suffixes: Sequence[str]) -> str:
    """An output's suffix, which names its format. A stream needs none, and gets the first."""
    if (suffix := Path(path).suffix.lower()) in suffixes:
        return suffix
    if is_stream(path):
        return suffixes[0]
    raise OptionError.of("bad-option", f"{path} must end in one of {', '.join(suffixes)}")


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yield a draft path with the same suffix, which becomes `path` only if the block succeeds."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # A device or a pipe must be written to, not replaced.
        elif _output_descriptor(Path(path)):
            yield from _draft_then_print(Path(path))
        else:
            yield from _draft_then_replace(Path(path).resolve())
    except OSError as error:
        if isinstance(error, BrokenPipeError) and _output_descriptor(Path(path)):
            raise  # As when printing: `head` has read enough.
        reason = error.strerror or error
        raise DataError.of("cannot-write", f"cannot write {path}: {reason}") from None


@contextmanager
def whole_text(path: PathLike) -> Iterator[TextIO]:
    """As `whole_file`, but open for UTF-8 text, with the same line ends on every system."""
    with whole_file(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        yield file


def _draft_then_replace(target: Path) -> Iterator[Path]:
    mode = target.stat().st_mode if target.exists() else 0o666
    with _draft(target, mode) as draft:
        yield draft
        with suppress(OSError):  # The target may be new, and some file systems have no modes.
            draft.chmod(target.stat().st_mode)  # The umask took bits away.
        draft.replace(target)


def _draft_then_print(target: Path) -> Iterator[Path]:
    """For a file that the shell prints to: replacing or reopening it would lose other output."""
    from shutil import copyfileobj
    from tempfile import gettempdir

    with _draft(Path(gettempdir(), target.name), 0o600) as draft:
        yield draft
        sys.stdout.flush()
        descriptor = os.dup(_output_descriptor(target))
        with os.fdopen(descriptor, "wb") as stream, draft.open("rb") as text:
            copyfileobj(text, stream)


@contextmanager
def _draft(beside: Path, mode: int) -> Iterator[Path]:
    """A new hidden file in the folder of `beside`, which is gone when the block ends."""
    draft = beside.with_name(f".draft-{os.urandom(6).hex()}{beside.suffix}")
    _drafts.add(draft)
    try:
        draft.touch(mode)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


def _output_descriptor(path: Path) -> int:
    """1 or 2 if the shell has pointed standard output or error at `path`; otherwise 0."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return 0


def discard_drafts() -> None:
    """Remove half-written files, for a process that is about to end without unwinding."""
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()
