"""Any text as LaTeX that pdflatex sets as typed, with no package and in any font encoding."""

from __future__ import annotations

import re
import unicodedata

from addmod.report.layout import visible

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_GREEK_CAPITALS = (
    "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P P Sigma T Upsilon Phi X Psi Omega"
)
_SYMBOLS = (
    "≤leq ≥geq ≠neq ≈approx ±pm ×times ÷div ·cdot ∞infty →rightarrow ←leftarrow ↔leftrightarrow "
    "∑sum ∏prod ∫int √surd ∂partial ∈in ∼sim ∆Delta ϵepsilon ϕphi ϑvartheta ℓell ′prime •bullet"
)
_COMMANDS = (
    r"\textbackslash ^textasciicircum ~textasciitilde <textless >textgreater |textbar "
    "`textasciigrave ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi –textendash —textemdash ‘textquoteleft "
    "’textquoteright “textquotedblleft ”textquotedblright …dots °textdegree €texteuro £pounds "
    "¥textyen ¢textcent ‰textperthousand §S ©copyright ®textregistered †dag ¡textexclamdown "
    "¿textquestiondown"
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327\u0331",
        "`'^~=u.\"rHvdcb",
    )
)
# Only the T1 encoding has these, and every LaTeX can switch to it.
_T1 = '"textquotedbl ðdh ÐDH þth ÞTH đdj ĐDJ ŋng «guillemotleft »guillemotright'
_OGONEK = "\u0328"


def _math(name: str) -> str:
    return rf"\ensuremath{{\{name}}}" if len(name) > 1 else name


def _in_t1(source: str) -> str:
    return rf"{{\fontencoding{{T1}}\selectfont{source}}}"


_LETTERS = {
    **{chr(ord("α") + step): _math(name) for step, name in enumerate(_GREEK.split())},
    **{chr(ord("Α") + step): _math(name) for step, name in enumerate(_GREEK_CAPITALS.split())},
    **{entry[0]: _math(entry[1:]) for entry in _SYMBOLS.split()},
    **{entry[0]: rf"\{entry[1:]}{{}}" for entry in _COMMANDS.split()},
    **{entry[0]: _in_t1(rf"\{entry[1:]}") for entry in _T1.split()},
    **{letter: rf"\{letter}" for letter in "&%$#_{}"},
    "−": r"\ensuremath{-}",
    "⁄": "/",
}

# Pairs that would join into another glyph, and what a line break before it would take as its own.
_TRAPS = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)|^(?=\s*[\[*])")
_CLUSTER = re.compile("(.)([\u0300-\u036f]*)")


def latex_text(text: str) -> str:
    """A character that pdflatex has no glyph for is shown by its code point, as [U+4E2D]."""
    clusters = _CLUSTER.findall(unicodedata.normalize("NFD", visible(text)))
    source = _TRAPS.sub("{}", "".join(_accented(base, marks) for base, marks in clusters))
    return source.replace(r"\textasciitilde{} ", r"$\sim$ ")  # A formula's tilde sits mid-line.


def _accented(base: str, marks: str) -> str:
    source = _letter(base)
    for mark in marks:
        if mark in _ACCENTS:
            source = rf"\{_ACCENTS[mark]}{{{source}}}"
        elif mark == _OGONEK:
            source = _in_t1(rf"\k{{{source}}}")
        else:
            source += _code_point(mark)
    return source


def _letter(letter: str) -> str:
    if letter in _LETTERS or letter.isascii():
        return _LETTERS.get(letter, letter)
    plain = unicodedata.normalize("NFKD", letter)
    if plain == letter:
        return _code_point(letter)
    source = "".join(map(_letter, plain))
    position = unicodedata.decomposition(letter).split()[0].strip("<>")
    return rf"\text{position}script{{{source}}}" if position in ("super", "sub") else source


def _code_point(letter: str) -> str:
    return f"{{[U+{ord(letter):04X}]}}"
