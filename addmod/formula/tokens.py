"""Cut a formula into operands and operators, each of which knows its place in the text.

A call is one token. formulaic's tokenizer is not used, because it miscounts brackets inside
strings, and importing it takes longer than a small fit.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from addmod import limits
from addmod.errors import FormulaError

BACKQUOTED = r"`(?:[^`]|``)*`"
STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
WORD = r"[\w.]+"
PACKAGE = r"(?:\w+::)?"  # as in splines::ns()

_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<call>{PACKAGE}{WORD}\([^()\[\]{{}}"'`]*\))
      | (?P<opening>{PACKAGE}{WORD}\s*\(|\{{)
      | (?P<word>{WORD})
      | (?P<operator>\*\*|%in%|\|\||[-+~*/:^()|])
      | (?P<quoted>{BACKQUOTED})
      | (?P<stray>\S)
    )""",
    re.VERBOSE,
)
_BRACKET = re.compile(rf"{BACKQUOTED}|{STRING}|[()\[\]{{}}\"'`]", re.DOTALL)
_STRAY = {
    "`": "This back-quote is never closed.",
    **dict.fromkeys("\"'", "A column's name goes in back-quotes, as in `crime rate`."),
    **dict.fromkeys("<>=!&", "Put a comparison inside I(), as in I(x > 0); sides are joined by ~."),
    **dict.fromkeys("$[", "Name the column alone, in back-quotes if it holds such a character."),
    ",": "Join terms with +.",
}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    formula: str

    def error(self, message: str) -> FormulaError:
        """An error that shows the neighbourhood of this token, and underlines it."""
        width = max(1, min(len(self.text), 50))
        first, last = max(0, self.start - 25), self.start + width + 15
        before = ("..." if first else "") + self.formula[first : self.start]
        after = self.formula[self.start : last] + ("..." if last < len(self.formula) else "")
        excerpt = re.sub(r"\s", " ", before + after)
        return FormulaError(f"{message}\n    {excerpt}\n    {' ' * len(before)}{'^' * width}")

    def part(self, start: int, stop: int) -> Token:
        return Token(self.kind, self.text[start:stop], self.start + start, self.formula)


def split_tokens(formula: str) -> list[Token]:
    """The tokens of a formula, the last of which has the kind "end"."""
    limits.check_limit(
        len(formula),
        limits.FORMULA_CHARACTERS,
        "The formula's length",
        'Write s(.) or s(matches("...")) in place of a list of terms.',
    )
    tokens: list[Token] = []
    position = 0
    opened: list[int] = []  # the tokens of the brackets that are still open
    while match := _TOKEN.match(formula, position):
        kind = match.lastgroup or ""
        start, position = match.span(kind)
        if kind == "opening":
            kind, position = "call", _closing(Token(kind, match[kind], start, formula))
        token = Token(kind, formula[start:position], start, formula)
        if token.text == "(":
            opened.append(len(tokens))
        elif token.text == ")" and opened:
            opened.pop()
        elif token.text in ("<", ">", "=", "!") and opened:  # As in R, (x > 0) is I(x > 0).
            bracket = tokens[opened[-1]]
            whole = bracket._replace(kind="call", text=formula[bracket.start : _closing(bracket)])
            if "|" not in whole.text:
                del tokens[opened.pop() :]
                token, position = whole, whole.start + len(whole.text)
        if token.kind == "stray":
            remedy = "A name that holds it goes in back-quotes, as in `crime rate`."
            raise token.error(_STRAY.get(token.text, f"{token.text!r} has no meaning. {remedy}"))
        tokens.append(token)
    return [*tokens, Token("end", "", len(formula.rstrip()), formula)]


def _closing(opening: Token) -> int:
    """The position after the bracket that closes `opening`."""
    depth = 0
    for match in _BRACKET.finditer(opening.formula, opening.start):
        if match[0] in ("(", "[", "{"):
            depth += 1
            check_nesting(depth)
        elif match[0] in (")", "]", "}"):
            depth -= 1
            if depth == 0:
                return match.end()
        elif len(match[0]) == 1:
            quote = Token("stray", match[0], match.start(), opening.formula)
            raise quote.error("This quote is never closed.")
    raise opening.error("This bracket is never closed.")


def check_nesting(depth: int) -> None:
    if depth > limits.NESTING:
        remedy = "Compute the expression as a column of the data, or remove brackets."
        limits.check_limit(depth, limits.NESTING, "The formula's depth of nesting", remedy)


def unquote(text: str) -> str:
    return text[1:-1].replace("``", "`")
