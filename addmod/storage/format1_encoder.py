"""Format 1 kept an encoder as nested dicts and lists. Today it is a record like any other."""

from __future__ import annotations

import ast
from typing import Any

from addmod.formula.columns import Scale
from addmod.formula.encoder import Encoder
from addmod.formula.expressions import Expression, as_source, read_tree
from addmod.formula.parametric import Design, Factor
from addmod.formula.recipes import Recipe
from addmod.formula.tokens import Token


def migrate_encoder(state: dict[str, Any], kind: str) -> Encoder:
    recipes = {int(position): _recipe(recipe) for position, recipe in state["recipes"]}
    design = state["design"]
    return Encoder(
        tuple(state["names"]),
        recipes,
        Design(
            tuple(Factor(_recipe(recipe), *coding) for recipe, *coding in design["factors"]),
            tuple(tuple(map(tuple, block)) for block in design["blocks"]),
        ),
        tuple(map(_recipe, state["offsets"])),
        tuple(map(_recipe, state["responses"])),
        state["weights"],
        allows_unseen=kind != "graph",
    )


def _recipe(state: dict[str, Any]) -> Recipe:
    if "column" in state:
        return Recipe(state["column"], _scale(state["scale"]))
    return Recipe(
        Expression(_respelled(state["expression"]), state["label"]),
        _scale(state["scale"]),
        tuple(state["parts"]),
        {name: _scale(scale) for name, scale in state["inputs"].items()},
        state["constants"],
        dict.fromkeys(state["functions"]),
        {call: _learned(entry) for call, entry in state["states"]},
    )


def _scale(state: dict[str, Any]) -> Scale:
    return Scale(**{**state, "levels": tuple(state["levels"])})


def _learned(value: Any) -> Any:
    return {key: _learned(item) for key, item in value["items"]} if type(value) is dict else value


def _respelled(text: str) -> str:
    """& and | bound tighter than comparisons, and a model must predict as it was fitted."""
    tree = _Connectives().visit(read_tree(Token("call", text, 0, text), signs={}))
    source = as_source(tree)
    assert isinstance(source, Expression)
    return source.text


class _Connectives(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        word = {ast.BitAnd: ast.And(), ast.BitOr: ast.Or()}.get(type(node.op))
        return node if word is None else ast.BoolOp(word, [node.left, node.right])
