import json
import os
import re
import subprocess
import sys

import lark
import pytest
from pygments.lexers import get_lexer_by_name
from pygments.token import Error, Keyword, Name, Number, Operator

from mdpdsl.syntax.keywords import KEYWORDS
from mdpdsl.syntax.lalr.cache import grammar_text, load_grammar
from mdpdsl.syntax.lalr.tables import mdp_tables
from mdpdsl.syntax.lexer import DECLARING
from mdpdsl.system.cache import cached
from mdpdsl.system.files import bundled


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "mdpdsl" / "grammars"


def test_the_grammar_has_no_conflicts():
    lark.Lark(grammar_text("mdp.lark"), parser="lalr", strict=True, start=["start", "expression"])


def test_our_lists_of_keywords_are_the_grammars():
    tables = mdp_tables()
    assert set(tables.keywords) == {*KEYWORDS, "true", "false", "True", "False"}
    between_declarations = tables.gotos[tables.start_states["start"]]["lines{declaration}"]
    assert set(tables.actions[between_declarations]) == {*DECLARING, "_END", "$END"}


def test_the_cache_follows_its_recipe(folder):
    assert cached("grammars", "g", "one", lambda: b"first") == b"first"
    assert cached("grammars", "g", "one", lambda: b"again") == b"first"
    assert cached("grammars", "g", "two", lambda: b"second") == b"second"


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-3], lambda data: data[::-1]]
)
def test_a_damaged_cache_is_rebuilt(folder, damage):
    cached("grammars", "g", "one", lambda: b"first")
    [path] = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cached("grammars", "g", "one", lambda: b"again") == b"again"
    assert cached("grammars", "g", "one", lambda: b"third") == b"again"


@pytest.mark.skipif(sys.platform == "win32", reason="no POSIX permissions")
def test_a_cache_that_others_can_write_to_is_not_read(folder):
    cached("grammars", "g", "one", lambda: b"planted")
    folder.chmod(0o777)
    assert cached("grammars", "g", "one", lambda: b"built") == b"built"


def test_no_cache_folder_is_needed(folder):
    folder.parent.write_text("a file in the folder's place")
    assert cached("grammars", "g", "one", lambda: b"built") == b"built"


def test_two_first_runs_at_once_spare_the_next_one_lark(folder):
    program = "import sys, mdpdsl; mdpdsl.parse('discount 1'); print('lark' in sys.modules)"
    command = [sys.executable, "-c", program]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert subprocess.check_output(command, text=True).strip() == "False"
    assert len(list(folder.iterdir())) == 1


def test_a_cached_lark_parser_takes_a_new_transformer(folder):
    class Answering(lark.Transformer):
        def __init__(self, answer):
            self.file = lambda children: answer

    for answer in ["built", "cached"]:
        parser = load_grammar("mdp.lark", transformer=Answering(answer))
        assert parser.parse("discount 1\n") == answer


def pygments_tokens(text):
    return [token for token in get_lexer_by_name("mdp").get_tokens(text) if token[1].strip()]


def textmate_tokens(text):
    """As TextMate reads a line: the earliest match, and of those the first pattern."""
    patterns = json.loads(grammar_text("mdp.tmLanguage.json"))["patterns"]
    scanner = re.compile("|".join(f"({each['match']})" for each in patterns))
    return [(patterns[match.lastindex - 1]["name"], match[0]) for match in scanner.finditer(text)]


@pytest.mark.parametrize("word", mdp_tables().keywords)
def test_highlighters_know_each_keyword(word):
    [(kind, _)] = pygments_tokens(word)
    assert kind in Keyword
    assert all(kind in Name for kind, _ in pygments_tokens(f"{word}_x {word}' {word}é"))
    [(scope, matched)] = textmate_tokens(f"{word} {word}_x x{word}")
    assert scope.startswith(("keyword", "constant.language"))
    assert matched == word


def test_textmate_knows_no_other_keywords():
    patterns = json.loads(grammar_text("mdp.tmLanguage.json"))["patterns"]
    listed = " ".join(each["match"] for each in patterns if each["name"].startswith("keyword"))
    assert set(re.findall(r"(?<!\\)[a-z]{2,}", listed)) == set(KEYWORDS)


def test_highlighters_see_a_range_between_whole_numbers():
    assert pygments_tokens("0..5") == [
        (Number.Integer, "0"),
        (Operator, ".."),
        (Number.Integer, "5"),
    ]
    assert [text for _, text in textmate_tokens("0..5 x1 .5")] == ["0", "..", "5", ".5"]


@pytest.mark.parametrize(
    "path", sorted(bundled("models").glob("*.mdp")), ids=lambda path: path.stem
)
def test_pygments_colours_the_bundled_models(path):
    assert Error not in {kind for kind, _ in pygments_tokens(path.read_text("utf-8"))}
