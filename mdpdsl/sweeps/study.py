"""A sweep's model, options and files, checked and gathered so that they can be sent to workers."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from mdpdsl.api.loading import RepeatedSource, format_of, params_with_data, text_source
from mdpdsl.diagnostics import DataError, Limits, OptionError, Source, Span, did_you_mean
from mdpdsl.sweeps.axes import plain
from mdpdsl.system.extras import installed_version
from mdpdsl.system.files import TABLE_SUFFIXES, PathLike, file_of, read_source

Point = Mapping[str, Any]  # A value for each axis.

COUNTS = ("seed", "steps", "episodes", "runs")  # Keywords of `learn` that every learner takes.
FILE_SETTINGS = ("policy", "behaviour", "warm_start", "data")  # Settings that may name a file.
_DATA_SUFFIXES = (*TABLE_SUFFIXES, ".npz")
_MANY_POINTS = 16  # With fewer, small models are solved before machine code would have loaded.


@dataclass(frozen=True, eq=False)
class Study:
    """What all the points of a sweep share. A worker needs this and a point, and reads no file."""

    model: Source | str  # A text, or the name of one of the `files`.
    parameters: frozenset[str]  # An axis that is not one of these is an option.
    reading: Mapping[str, Any]  # The keywords of `load`.
    solving: Mapping[str, Any]  # `method` and `tol`.
    learning: Mapping[str, Any]  # `algo` and the keywords of `learn`, or only `policy`, or empty.
    files: Mapping[str, bytes]

    @property
    def name(self) -> str:
        return Path(self.model if isinstance(self.model, str) else self.model.name).stem

    @property
    def size(self) -> int:
        """The length of the model's text or file."""
        return len(self.files[self.model] if isinstance(self.model, str) else self.model.text)

    def at(self, point: Point) -> tuple[dict[str, Any], dict[str, Any]]:
        """`reading` and `learning`, with a point's values filled in."""
        params = {name: value for name, value in point.items() if name in self.parameters}
        options = {name: value for name, value in point.items() if name not in params}
        reading = {**self.reading, "params": self.reading["params"] | params}
        reading["discount"] = options.pop("discount", reading["discount"])
        return reading, {**self.learning, **options}

    def fingerprint(self) -> str:
        """A hash of all that could change an answer, which limits and threads cannot."""
        reading = {name: value for name, value in self.reading.items() if name != "limits"}
        reading["params"] = sorted(reading["params"].items())
        if isinstance(choice := reading["property"], tuple):
            reading["property"] = [span.text for span in (choice[0], *choice[1])]
            reading["property"] += [f"{name}: {span.text}" for name, span in choice[2]]
        if isinstance(instance := reading.get("instance"), Source):
            reading["instance"] = instance.text
        parts = [
            installed_version(),
            self.model if isinstance(self.model, str) else self.model.text,
            *(sorted(options.items()) for options in (reading, self.solving, self.learning)),
            sorted((name, sha256(data).hexdigest()) for name, data in self.files.items()),
        ]
        return sha256(ascii(parts).encode()).hexdigest()


def prepare(
    file: PathLike | Source,
    axes: Mapping[str, Sequence[Any]],
    reading: Mapping[str, Any],
    solving: Mapping[str, Any],
    learning: Mapping[str, Any],
) -> Study:
    """Read every file once, and refuse names that would fail at every point."""
    limits = reading["limits"]
    files = {}
    reading = dict(reading)
    reading["discount"] = plain(reading["discount"])
    model = _read_model(file, limits)
    if isinstance(model, Source) and math.prod(map(len, axes.values())) >= _MANY_POINTS:
        model = RepeatedSource(model.name, model.text)
    kind = format_of(model) if isinstance(model, Source) else None
    # The tables are read once, here, and travel to the workers as the values of params.
    source = model if isinstance(model, Source) else Source(model, "")
    tables = reading.pop("data", None)
    params = params_with_data(source, kind or "npz", reading["params"], tables, limits)
    reading["params"] = plain(params or {})
    if isinstance(model, str):
        files[model] = _read_bytes(model)
    elif kind == "prism" and reading["property"]:
        from mdpdsl.formats.prism.parsing.property_files import choose_property

        reading["property"] = choose_property(model, reading["property"], limits)
    parameters = _parameters(model, kind, reading) if isinstance(model, Source) else []
    options = {name: values for name, values in axes.items() if name not in parameters}
    options.pop("discount", None)
    # A setting that was read from standard input travels as a file does.
    texts = {name: value for name, value in learning.items() if isinstance(value, Source)}
    files |= {source.name: source.text.encode() for source in texts.values()}
    learning = {**learning, **{name: source.name for name, source in texts.items()}}
    learning = {name: plain(value) for name, value in learning.items() if value is not None}
    if "algo" in options or "algo" in learning:
        _require_known_settings(options, learning, parameters)
        files |= _learning_files(options, learning)
    elif "policy" in options or "policy" in learning:
        policies = options.get("policy") or [learning["policy"]]
        names = [each for each in policies if isinstance(each, str)]
        arguments = _open_arguments(model, names, limits) if kind == "mdp" else []
        unused = [name for name in (*options, *learning) if name != "policy"]
        unused = [name for name in unused if name in learning or name not in arguments]
        _refuse_learning(unused, [*parameters, *arguments])
        files |= {name: _read_bytes(name) for name in names if file_of(name).is_file()}
    else:
        _refuse_learning([*options, *learning], parameters)
    return Study(model, frozenset(parameters), reading, plain(solving), learning, files)


def _read_model(file: PathLike | Source, limits: Limits) -> Source | str:
    if isinstance(file, Source):
        return file
    if isinstance(file, str) and "\n" in file:
        return text_source(file)
    if not isinstance(file, str) and not hasattr(file, "__fspath__"):
        raise OptionError.of(
            "bad-option",
            f"a sweep builds the model anew for each point, so cannot take a {type(file).__name__}",
            hint="give the model's file, or its text",
        )
    is_data = file_of(file).suffix.lower() in _DATA_SUFFIXES
    return str(file) if is_data else read_source(file, limits)


def _read_bytes(path: str) -> bytes:
    try:
        return file_of(path).read_bytes()
    except OSError as error:
        raise DataError.of("cannot-read", f"cannot read {path}: {error.strerror}") from None


def _parameters(model: Source, kind: str | None, reading: Mapping[str, Any]) -> list[str]:
    """What can be set: a `param`, a PRISM constant that has no value, or an RDDL non-fluent."""
    if kind == "rddl":
        from mdpdsl.formats.rddl.parsing.blocks import choose_blocks
        from mdpdsl.formats.rddl.parsing.problem import settable_names

        return settable_names(choose_blocks(model, reading.get("instance")))
    if kind == "mdp":
        from mdpdsl.syntax.parser import parse
        from mdpdsl.syntax.tree import Definition

        nodes = parse(model, limits=reading["limits"]).declarations
        definitions = (node for node in nodes if isinstance(node, Definition))
        return [each.name.name for each in definitions if each.kind == "param"]
    if kind != "prism":
        return []
    from mdpdsl.formats.prism.parsing.nodes import Definition as Constant
    from mdpdsl.formats.prism.parsing.parser import parse_items

    beside = reading["property"].declarations if reading["property"] else []
    spans = [Span(model, 0, len(model.text)), *beside]
    items = [item for span in spans for item in parse_items(span)]
    return [item.name.name for item in items if isinstance(item, Constant) and item.value is None]


def _open_arguments(model: Any, names: Sequence[str], limits: Limits) -> list[str]:
    """The parameters of the named policies to which the names give no value."""
    from mdpdsl.semantics.declarations.parameters import read_arguments
    from mdpdsl.syntax.parser import parse
    from mdpdsl.syntax.tree import Policy

    nodes = parse(model, limits=limits).declarations
    declared = {node.name.name: node.parameters for node in nodes if isinstance(node, Policy)}
    arguments = []
    for text in names:
        name, bracket, rest = text.partition("(")
        positional, named = read_arguments(bracket + rest) or ([], [])
        later = (each.name.name for each in declared.get(name.strip(), ())[len(positional) :])
        arguments += [each for each in later if each not in dict(named)]
    return arguments


def _refuse_learning(names: Iterable[str], parameters: Sequence[str]) -> None:
    """With no learner, an axis or option that is not a parameter means nothing."""
    for name in names:
        from mdpdsl.learners.settings import SETTINGS

        if name not in (*COUNTS, *SETTINGS):
            raise _unknown(name, parameters)
        raise OptionError.of(
            "bad-option",
            f"`{name}` is for learning, and is not a parameter of the model",
            hint="name a learner with `--algo` (in Python, `algorithm=`)",
        )


def _require_known_settings(
    options: Mapping[str, Sequence[Any]], learning: Mapping[str, Any], parameters: Sequence[str]
) -> None:
    """Refuse an axis or option that none of the sweep's learners takes."""
    from mdpdsl.learners.algorithms import read_learner
    from mdpdsl.learners.settings import named_settings

    learners = [read_learner(name)[0] for name in options.get("algo") or [learning["algo"]]]
    taken = {"algo", *COUNTS, *(name for learner in learners for name in learner.settings)}
    for name in [name for name in (*options, *learning) if name not in taken]:
        try:
            (setting,) = named_settings({name: 0})
        except OptionError:
            raise _unknown(name, parameters, sorted(taken)) from None
        if setting not in taken:
            raise OptionError.of("bad-option", f"`{name}` applies to none of the learners named")


def _unknown(name: str, parameters: Sequence[str], others: Collection[str] = ()) -> OptionError:
    known = [*parameters, "discount", *others]
    hint = did_you_mean(name, known) or f"a sweep of this model can vary {', '.join(known[:24])}"
    return OptionError.of("bad-option", f"the model has no parameter `{name}`", hint=hint)


def _learning_files(
    options: Mapping[str, Sequence[Any]], learning: Mapping[str, Any]
) -> dict[str, bytes]:
    """The saved policies and episodes that settings name, also within a learner's name."""
    from mdpdsl.learners.algorithms import read_learner
    from mdpdsl.learners.settings import named_settings

    given = list(learning.items())
    given += [(name, value) for name, values in options.items() for value in values]
    settings = [
        read_learner(value)[1] if name == "algo" else named_settings({name: value})
        for name, value in given
        if name not in COUNTS
    ]
    named = [each.get(name) for each in settings for name in FILE_SETTINGS]
    paths = [name for name in named if isinstance(name, str) and file_of(name).is_file()]
    return {path: _read_bytes(path) for path in paths}
