"""Loading the bundled grammars, with what Lark builds from them kept in the user's own cache."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING, Any

from mdpdsl.system.cache import cached
from mdpdsl.system.files import bundled

if TYPE_CHECKING:
    from lark import Lark


def grammar_text(file_name: str) -> str:
    return (bundled("grammar") / file_name).read_text(encoding="utf-8")


def load_grammar(file_name: str, **lark_options: Any) -> Lark:
    """A Lark LALR parser for `grammar/file_name`; built once per user, grammar and options."""
    import lark

    text = grammar_text(file_name)
    # These options hold Python objects, so they are not stored but given anew on each load.
    live_names = ("transformer", "postlex", "lexer_callbacks")
    live = {name: lark_options.pop(name) for name in live_names if name in lark_options}
    options = {"parser": "lalr", **lark_options}

    def build() -> bytes:
        saved = io.BytesIO()
        lark.Lark(text, **options, **live).save(saved, exclude_options=live_names)
        return saved.getvalue()

    recipe = repr((text, sorted(options.items()), sorted(live), lark.__version__, sys.version))
    stored = io.BytesIO(cached("grammars", file_name, recipe, build))
    # `Lark.load` cannot attach a transformer; this is the method behind it, and behind `cache=`.
    return lark.Lark.__new__(lark.Lark)._load(stored, **live)
