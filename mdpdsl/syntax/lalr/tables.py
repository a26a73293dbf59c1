"""The LALR(1) tables that Lark builds from `mdp.lark`, as plain data that loads without Lark."""

from __future__ import annotations

import json
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mdpdsl.syntax.lalr.cache import grammar_text
from mdpdsl.system.cache import cached

RESERVED = frozenset({"else", "not", "when"})  # The keywords that can never be names.


class Production(NamedTuple):
    """One alternative of a rule, which reduces the top `length` symbols of the stack to one."""

    symbol: str
    length: int
    builder: str | None  # For `tree_builder.for_rule`. None hands the one child on.
    # Where the builder's arguments are on the stack: -1 is the top, and 0 holds None.
    argument_offsets: list[int]


class Tables(NamedTuple):
    """The action and goto tables, with what the lexer needs.

    A token's kind is its text or, for a pattern, its name in the grammar. `$END` ends the text.
    """

    # `actions[state][kind]` is a state to shift to, or `~i` to reduce by `productions[i]`.
    actions: list[dict[str, int]]
    gotos: list[dict[str, int]]  # `gotos[state][symbol]` is the state after a reduction.
    entered_by: list[str]  # The symbol that leads to each state.
    productions: list[Production]
    start_states: dict[str, int]
    patterns: dict[str, str]  # In the order in which to try them.
    keywords: list[str]
    punctuation: list[str]  # The longest first.


@cache
def mdp_tables() -> Tables:
    grammar = grammar_text("mdp.lark")
    recipe = grammar + Path(__file__).read_text(encoding="utf-8")
    stored = cached(
        "grammars", "mdp.lark", recipe, lambda: json.dumps(_build_tables(grammar)).encode()
    )
    tables = Tables(*json.loads(stored))
    return tables._replace(productions=[Production(*fields) for fields in tables.productions])


def _build_tables(grammar: str) -> Tables:
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    lark = Lark(grammar, parser="lalr", start=["start", "expression"])
    lark_table = lark.parser.parser._parse_table
    terminals = [each for each in lark.terminals if each.name not in lark.ignore_tokens]
    terminals.sort(key=lambda terminal: -terminal.priority)
    texts = {each.name: each.pattern.value for each in terminals if each.pattern.type == "str"}
    patterns = {each.name: each.pattern.value for each in terminals if each.pattern.type == "re"}
    keywords = sorted(text for text in texts.values() if text.isalpha())
    punctuation = sorted(set(texts.values()) - set(keywords), key=lambda mark: (-len(mark), mark))

    rule_numbers = {rule: number for number, rule in enumerate(lark.rules)}
    nonterminals = {rule.origin.name for rule in lark.rules}
    actions: list[dict[str, int]] = [{} for _ in lark_table.states]
    gotos: list[dict[str, int]] = [{} for _ in lark_table.states]
    entered_by = [""] * len(lark_table.states)
    for state, row in lark_table.states.items():
        # `_SET` and `_BLOCK` are both `{`. In this order `_BLOCK` wins where both may stand.
        for name, (action, target) in sorted(row.items(), reverse=True):
            kind = texts.get(name, name)
            table = gotos if name in nonterminals else actions
            if action is Shift:
                table[state][kind] = target
                entered_by[target] = name if name == "_BLOCK" else kind
            else:
                table[state][kind] = ~rule_numbers[target]
    return Tables(
        actions=actions,
        gotos=gotos,
        entered_by=entered_by,
        productions=list(map(_production, lark.rules)),
        start_states=lark_table.start_states,
        patterns=patterns,
        keywords=keywords,
        punctuation=punctuation,
    )


def _production(rule: Any) -> Production:
    symbol = rule.origin.name
    if symbol.startswith("__"):  # Lark's own rule for `(...)+`.
        builder = "append_to_list" if rule.expansion[0] == rule.origin else "start_list"
    elif rule.options.expand1 and not rule.alias:
        builder = None
    else:
        builder = re.sub(r"\{.*", "", rule.alias or symbol)  # Without a template's arguments.
    return Production(symbol, len(rule.expansion), builder, _argument_offsets(rule))


def _argument_offsets(rule: Any) -> list[int]:
    """As in Lark's own trees, punctuation is dropped and an absent `[part]` is None."""
    offsets = []
    offset = -len(rule.expansion)
    for is_absent in rule.options.empty_indices or [False] * len(rule.expansion):
        if is_absent:
            offsets.append(0)
            continue
        child = rule.expansion[offset]
        is_dropped = child.is_term and child.filter_out and not rule.options.keep_all_tokens
        if not is_dropped:
            offsets.append(offset)
        offset += 1
    return offsets
