"""Read what stands inside a call into a tree that holds only harmless kinds of node.

Python parses the text but never runs it: `evaluation` walks the tree.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from addmod import limits
from addmod.formula.tokens import BACKQUOTED, STRING, WORD, Token, check_nesting, unquote
from addmod.formula.wording import KEYWORDS, spelling
from addmod.records import storable

NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.])"

_PIECE = re.compile(
    rf"(?P<string>(?:r(?=[\"']))?{STRING})|(?P<quoted>{BACKQUOTED})|(?P<range>[0-9]+:[0-9]+\b)"
    rf"|(?P<number>{NUMBER})|(?P<space>\s+|\w+::)|(?P<word>{WORD})"
    r"|(?P<sign>%(?:in|/)?%|&&|\|\||!=|[-+*/%^<>=!&|~,()\[\]])|(?P<stray>.)",
    re.DOTALL,
)
# As in R, comparisons bind tighter than & and |.
_R_SIGNS = {
    "^": "**",
    "%%": "%",
    "%/%": "//",
    "%in%": " in ",
    "!": " not ",
    "&": " and ",
    "&&": " and ",
    "|": " or ",
    "||": " or ",
}
_ALLOWED = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.List, ast.Tuple, ast.Load, ast.Constant),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.unaryop, ast.boolop, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In),
    *(ast.NotIn, ast.Name, ast.Call, ast.keyword),
)
_ONLY = (
    "An expression may hold columns, numbers, strings, arithmetic, comparisons and calls of named "
    "functions. For anything else, pass a function in context=."
)


@storable("expression")
@dataclass(frozen=True)
class Expression:
    """A saved one passes the same reader as a typed one, when its tree is first needed."""

    text: str  # reads back as the same expression
    label: str = field(compare=False)  # without back-quotes

    @cached_property
    def tree(self) -> ast.expr:
        return read_tree(Token("call", self.text, 0, self.text))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of its columns and constants."""
        return tuple(dict.fromkeys(n.id for n in _uses(self.tree) if isinstance(n, ast.Name)))

    @cached_property
    def functions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(called, _uses(self.tree)))))


# A plain column is only its name, which keeps very long formulas cheap.
Source = str | Expression


def label_of(source: Source) -> str:
    return source if isinstance(source, str) else source.label


def names_in(source: Source) -> tuple[str, ...]:
    return (source,) if isinstance(source, str) else source.names


def read_tree(token: Token, signs: Mapping[str, str] = _R_SIGNS) -> ast.expr:
    """Parse a token. Names and strings hide behind aliases meanwhile, so any name is allowed."""
    remedy = "Compute it as a column of the data."
    limits.check_limit(len(token.text), limits.TERM_CHARACTERS, "The length of one term", remedy)
    hidden: dict[str, re.Match[str]] = {}

    def disguise(match: re.Match[str]) -> str:
        kind, text = match.lastgroup, match[0]
        if kind == "stray":
            raise token.part(*match.span()).error(_ONLY)
        if kind == "sign":
            return signs.get(text, text)
        if kind == "number" or text in KEYWORDS:
            return f" {text} "
        if kind == "range":
            return _PIECE.sub(disguise, f"seq({text.replace(':', ', ')})")
        if kind == "space":
            return " "
        alias = f"_{len(hidden)}"
        hidden[alias] = match
        return f" {alias} "

    code = _PIECE.sub(disguise, token.text).strip()
    try:
        tree = ast.parse(code, mode="eval").body
    except (SyntaxError, ValueError):
        raise token.error(
            "This cannot be read. Check its commas and brackets, and put a name that holds spaces "
            "or signs in back-quotes."
        ) from None
    except (RecursionError, MemoryError):
        check_nesting(limits.NESTING + 1)
    return _restore(tree, hidden, token, 0)  # type: ignore[return-value]


def _restore(node: ast.AST, hidden: dict[str, re.Match[str]], token: Token, depth: int) -> ast.AST:
    """Check a node and all below it, and put names and strings back."""
    check_nesting(depth)
    if not isinstance(node, _ALLOWED):
        raise token.error(_ONLY)
    if isinstance(node, ast.Name):
        match = hidden[node.id]
        if match.lastgroup == "string":
            return ast.Constant(_Text(_string(match[0])))
        node.id = unquote(match[0]) if match.lastgroup == "quoted" else match[0]
        return node
    if isinstance(node, ast.keyword):
        if node.arg is None:
            raise token.error(_ONLY)
        node.col_offset, node.end_col_offset = hidden[node.arg].span()
        node.arg = hidden[node.arg][0]
    for name, child in ast.iter_fields(node):
        if isinstance(child, ast.AST):
            setattr(node, name, _restore(child, hidden, token, depth + 1))
        elif isinstance(child, list):
            child[:] = [_restore(item, hidden, token, depth + 1) for item in child]
    if isinstance(node, ast.Call):
        if not isinstance(node.func, ast.Name):
            raise token.error(_ONLY)
        if len({keyword.arg for keyword in node.keywords}) < len(node.keywords):
            raise token.error("An option is given twice.")
        if node.func.id == "Q" and (column := only_string(node)) is not None:
            return ast.Name(str(column), ast.Load())
    return node


class _Text(str):
    """A string that prints in the form that `_string` reads."""

    def __repr__(self) -> str:
        mark = '"' if "'" in self else "'"
        return mark + self.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _string(literal: str) -> str:
    """A string's value. Other backslashes than those before \\ or a quote stay, for matches()."""
    return literal[2:-1] if literal[0] == "r" else re.sub(r"\\([\\\"'])", r"\1", literal[1:-1])


def only_string(call: ast.Call) -> str | None:
    """The argument of a call that has one string and nothing else."""
    if len(call.args) == 1 and not call.keywords and isinstance(call.args[0], ast.Constant):
        return call.args[0].value if isinstance(call.args[0].value, str) else None
    return None


def called(node: ast.AST) -> str | None:
    """The name of the function, if the node is a call."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def as_source(tree: ast.expr) -> Source:
    if isinstance(tree, ast.Name):
        return tree.id
    names = [node for node in _uses(tree) if isinstance(node, ast.Name)]
    ids = [node.id for node in names]
    label = text = _print(tree)
    if any(spelling(name) != name for name in ids):
        for node in names:
            node.id = spelling(node.id)
        text = _print(tree)
        for node, name in zip(names, ids):
            node.id = name
    expression = Expression(text, label)
    vars(expression)["tree"] = tree  # Fill the cache, to parse only once.
    return expression


def _print(tree: ast.expr) -> str:
    if isinstance(tree, ast.Call) and not tree.keywords:
        ids = [node.id for node in (tree.func, *tree.args) if isinstance(node, ast.Name)]
        if len(ids) == len(tree.args) + 1:  # As in log(x), thousands of which may be written.
            return f"{ids[0]}({', '.join(ids[1:])})"
    return ast.unparse(tree)


def _uses(node: ast.AST) -> Iterator[ast.AST]:
    """The names and calls in a tree, in the order written."""
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.Name):
        children = ()
        yield node
    elif isinstance(node, ast.Call):
        # C()'s further arguments describe the coding, and name no column.
        children = node.args[:1] if called(node) == "C" else [*node.args, *node.keywords]
        yield node
    for child in children:
        yield from _uses(child)


def call_of(function: str, sources: Iterable[Source]) -> Source:
    """The expression that calls `function` on `sources`."""
    arguments = [ast.Name(s, ast.Load()) if isinstance(s, str) else s.tree for s in sources]
    return as_source(ast.Call(ast.Name(function, ast.Load()), arguments, []))
