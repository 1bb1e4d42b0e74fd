"""One fitted component in one panel: a curve, a factor's levels or a surface."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.report.figures import line_style, literal
from addmod.report.layout import visible
from addmod.report.path_plots import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 2000
_DENSE_CLOUD = 800
_MOST_TICKS = 20
_INCHES_PER_LETTER = 0.06
_LETTERS_ACROSS = 26  # of tick labels, under the narrowest panel
_LINE = line_style(0) | {"color": "#004C7A"}
_BAND: dict[str, Any] = {"color": "#7FB2D6", "alpha": 0.45, "linewidth": 0, "zorder": 2}


def draw_effect(
    ax: Axes,
    effect: pd.DataFrame,
    *,
    xlabel: str = "",
    ylabel: str = "",
    residuals: pd.DataFrame | None = None,
    rug: Any = None,
    log_from: float | None = None,
    ratio: bool = False,
    dodge: float = 0.0,
    **style: Any,
) -> None:
    """Draw a table with columns `x` and `estimate`, and perhaps `lower` and `upper`.

    Labels in `x` are drawn as levels, and a missing `x` is drawn apart.

    Args:
        residuals: Columns `x` and `residual`. Many rows are thinned.
        rug: The covariate's values.
        log_from: The axis is logarithmic beyond this value, and linear nearer to zero.
        ratio: Whether the values are ratios, which get a log axis and a line at one.
        dodge: How far to move levels sideways, to make room for other rows of points.
        style: For the line, such as `label=` and what `line_style` returns.
    """
    if residuals is not None:
        residuals = residuals.iloc[thinned(len(residuals))]
    axis = _Levels(effect["x"]) if _holds_labels(effect["x"]) else _Line(effect["x"], log_from)
    x, apart = axis.place(effect["x"]), axis.is_apart(effect["x"])
    x = x + dodge
    if ratio:
        _ratio_axis(ax)
    ax.axhline(float(ratio), color="0.6", linewidth=0.5, zorder=0)
    if residuals is not None:
        jitter = np.random.default_rng(0).uniform(-1, 1, len(residuals)) * axis.jitter
        places = axis.place(residuals["x"]) + jitter * axis.is_apart(residuals["x"])
        draw_points(ax, places, residuals["residual"].to_numpy(float))
    style, curve, points = _LINE | style, effect[~apart], effect[apart]
    if len(curve):
        if "lower" in effect:
            band = _BAND | {"color": style["color"], "alpha": 0.2} if "label" in style else _BAND
            ax.fill_between(x[~apart], curve["lower"], curve["upper"], **band)
        ax.plot(x[~apart], curve["estimate"].to_numpy(), zorder=3, **style)
        style.pop("label", None)
    if len(points):
        width = 1.6 if len(points) <= _MOST_TICKS else 0.6
        if "lower" in effect:
            ends = points["lower"], points["upper"]
            ax.vlines(x[apart], *ends, color=style["color"], linewidth=width, zorder=3)
        if residuals is not None:
            # A bar as wide as the cloud keeps the estimate from being lost in it.
            sides = x[apart] - axis.jitter, x[apart] + axis.jitter
            ax.hlines(points["estimate"], *sides, color=style["color"], linewidth=width, zorder=3)
        style |= {"linestyle": "", "marker": style.get("marker", "o"), "markersize": 2.8 * width}
        ax.plot(x[apart], points["estimate"].to_numpy(), zorder=3, **style)
    if rug is not None and len(curve):
        values = pd.Series(rug).iloc[thinned(len(rug))].dropna()
        places = np.unique(axis.place(values))
        width = float(np.clip(80 / max(len(places), 1), 0.08, 0.8))
        marks: dict[str, Any] = {"color": "0.2", "markersize": 5, "markeredgewidth": width}
        ax.plot(places, 0 * places + 0.018, "|", transform=ax.get_xaxis_transform(), **marks)
    axis.finish(ax)
    _label(ax, xlabel + axis.note, ylabel)


def draw_surface(
    ax: Axes,
    effect: pd.DataFrame,
    *,
    xlabel: str = "",
    ylabel: str = "",
    title: str = "",
    rows: tuple[Any, Any] | None = None,
    logs: tuple[float | None, float | None] = (None, None),
    ratio: bool = False,
) -> None:
    """Draw `estimate` on a grid of `x` and `x2`, but for NaN. Negative contours are dashed.

    `rows` are the observed pairs. Each axis is logarithmic from its value in `logs`. With `ratio`,
    the colour bar shows the estimate's exponential.
    """
    from matplotlib.ticker import MaxNLocator

    effect = effect.dropna(subset=["x", "x2"])
    across, up = _Line(effect["x"], logs[0]), _Line(effect["x2"], logs[1])
    flat = {"x": across.place(effect["x"]), "y": up.place(effect["x2"]), "z": effect["estimate"]}
    grid = pd.DataFrame(flat).pivot_table("z", "y", "x", dropna=False)
    reach = float(np.nanmax(np.abs(grid.to_numpy()), initial=0.0))
    if reach > 0 and min(grid.shape) > 1:
        levels = MaxNLocator(10).tick_values(effect["estimate"].min(), effect["estimate"].max())
        data = grid.columns.to_numpy(), grid.index.to_numpy(), grid.to_numpy()
        shades = ax.contourf(*data, levels=levels, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.contour(*data, levels=levels, colors="0.2", linewidths=0.35)
        ax.set_facecolor("0.85")
        draw_colour_bar(ax, shades, ratio=ratio)
    ax.set(xscale="log" if logs[0] else "linear", yscale="log" if logs[1] else "linear")
    if rows is not None:
        some = thinned(len(rows[0]), 500)
        pairs = pd.DataFrame({"x": rows[0][some], "y": rows[1][some]}).dropna()
        ax.plot(across.place(pairs["x"]), up.place(pairs["y"]), ".", color="0.3", ms=1, alpha=0.6)
    across.format(ax.xaxis)
    up.format(ax.yaxis)
    _label(ax, xlabel + across.note, ylabel + up.note)
    ax.set_title(_wrapped(title if reach > 0 else f"{title} = 0"), fontsize="medium")


def draw_colour_bar(ax: Axes, shades: Any, *, ratio: bool = False) -> None:
    from matplotlib.ticker import FuncFormatter

    labels = FuncFormatter(lambda value, _: f"{np.exp(value):.3g}") if ratio else None
    bar = ax.figure.colorbar(shades, ax=ax, format=labels, pad=0.02)
    bar.ax.tick_params(labelsize="x-small")


def share_scale(axes: Sequence[Axes], effects: Sequence[pd.DataFrame]) -> None:
    """Give the panels one vertical scale, which wild points or the band of a tail cannot set.

    Points beyond it are drawn as triangles at its edge.
    """
    from matplotlib.collections import PathCollection

    if not axes:
        return
    clouds = [(ax, c) for ax in axes for c in ax.collections if isinstance(c, PathCollection)]
    is_ratio = axes[0].get_yscale() == "log"
    table = pd.concat([_extent(effect, is_ratio) for effect in effects])
    low, high = min(table["estimate"].min(), 0.0), max(table["estimate"].max(), 0.0)
    for _, cloud in clouds:
        values = np.asarray(cloud.get_offsets())[:, 1]
        least, first, third, most = (
            np.quantile(values, [0, 0.1, 0.9, 1]) if len(values) else [0] * 4
        )
        # The tails of a large cloud would flatten the curves.
        reach = (third - first) * (1.0 if len(values) <= _DENSE_CLOUD else 0.5)
        low, high = min(low, max(least, first - reach)), max(high, min(most, third + reach))
    if "lower" in table and table["lower"].notna().any():
        low, high = min(low, table["lower"].min()), max(high, table["upper"].max())
    span = high - low or 1.0
    for ax, cloud in clouds:
        x, y = np.asarray(cloud.get_offsets()).T
        cloud.set_offsets(np.column_stack([x, y])[(y >= low) & (y <= high)])
        for beyond, edge, marker in ((y < low, low, "v"), (y > high, high, "^")):
            if beyond.any():
                ax.plot(x[beyond], 0 * x[beyond] + edge, marker, color="0.55", ms=3, mew=0)
    for ax in axes:
        limits = np.array([low - 0.08 * span, high + 0.04 * span])
        ax.set_ylim(*(np.exp(limits) if is_ratio else limits))
        if is_ratio:
            ax.set_yticks(_ratio_ticks(*np.exp(limits)))


def _extent(effect: pd.DataFrame, is_ratio: bool) -> pd.DataFrame:
    """The values on the axis' scale, with a band of at most twice its median width."""
    table = effect.filter(["estimate", "lower", "upper"])
    table = np.log(table.clip(1e-30, 1e30)) if is_ratio else table
    if "lower" not in table:
        return table
    widths = table["upper"] - table["lower"]
    centre, most = table["estimate"], widths[widths > 0].median()
    ends = {"lower": table["lower"].clip(lower=centre - most)}
    return table.assign(**ends, upper=table["upper"].clip(upper=centre + most))


def _ratio_axis(ax: Axes) -> None:
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set_yticks([], minor=True)


def _ratio_ticks(low: float, high: float) -> Floats:
    """A few round numbers, one among them."""
    from matplotlib.ticker import MaxNLocator

    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    choices = [np.outer(powers, steps).ravel() for steps in ([1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1])]
    if high < 3 * low:
        choices.insert(0, np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)))
    choices.append(powers[np.round(np.log10(powers)) % -(-len(powers) // 6) == 0])
    inside = [ticks[(ticks >= low) & (ticks <= high)] for ticks in choices]
    return next((ticks for ticks in inside if len(ticks) <= 7), inside[-1])


def make_room_for_ticks(figure: Figure) -> None:
    """Heighten a grid by what its slanted labels would take from the panels."""
    extra: dict[int, float] = {}
    for ax in figure.axes:
        if (labels := ax.get_xticklabels()) and labels[0].get_rotation():
            length = max(len(label.get_text()) for label in labels) * _INCHES_PER_LETTER
            row = ax.get_subplotspec().rowspan.start  # type: ignore[union-attr]
            height = length * np.sin(np.radians(labels[0].get_rotation()))
            extra[row] = max(extra.get(row, 0.0), height)
    figure.set_figheight(figure.get_figheight() + sum(extra.values()))


def draw_message(ax: Axes, text: str) -> None:
    ax.text(0.5, 0.5, literal(text), ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()


def draw_points(ax: Axes, x: Floats, y: Floats) -> None:
    """A cloud that stays behind the curves, and is paler as it grows."""
    size, alpha = (9, 0.6) if len(x) <= 150 else (5, 0.45) if len(x) <= _DENSE_CLOUD else (3, 0.2)
    ax.scatter(x, y, s=size, color="0.4", alpha=alpha, linewidths=0, zorder=1)


def thinned(count: int, most: int = MOST_POINTS) -> Ints:
    """The positions of all rows, or of a seeded sample that is the same in every panel."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _short_number(x: float) -> str:
    size, suffix = next((each for each in ((1e6, "M"), (1e3, "k")) if x >= each[0]), (1, ""))
    return f"{x / size:g}{suffix}"


def _holds_labels(x: pd.Series) -> bool:
    return x.dtype.kind not in "iufMm"


def _wrapped(text: str, width: int = 28) -> str:
    """At most about three lines. Lines break at spaces, or before a by= variable, if they can."""
    text = text.replace("):", "): ") if len(text) > width else text
    return "\n".join(map(literal, textwrap.wrap(shortened(visible(text), 5 * width // 2), width)))


def _label(ax: Axes, xlabel: str, ylabel: str) -> None:
    ax.set_xlabel(_wrapped(xlabel))
    ax.set_ylabel(_wrapped(ylabel, 24), fontsize="small" if len(ylabel) > 16 else None)
    ax.tick_params(labelsize="small")


class _Levels:
    """An axis of labels, in the table's order."""

    jitter, note = 0.25, ""

    def __init__(self, x: pd.Series) -> None:
        self._levels = pd.Index(x.astype(object).unique())

    def place(self, x: pd.Series) -> Floats:
        return self._levels.get_indexer(x.astype(object)).astype(float)

    def is_apart(self, x: pd.Series) -> np.ndarray:
        return np.ones(len(x), bool)

    def finish(self, ax: Axes) -> None:
        count = len(self._levels)
        ticks = np.arange(0, count, -(-count // _MOST_TICKS))
        names = [
            "missing" if pd.isna(name) else shortened(name, 20) for name in self._levels[ticks]
        ]
        room = 28 // len(names)
        slant: dict[str, Any] = {}
        if len(names) > 9:
            slant = {"rotation": 90}
        elif any(len(word) > room for name in names for word in name.split()) or (
            max(map(len, names)) > 2 * room
        ):
            slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(ticks, [_wrapped(name, 20 if slant else room) for name in names], **slant)
        ax.set_xlim(-0.6, count - 0.4)


class _Line:
    """An axis of numbers, dates or durations. Missing values stand to the right of the rest."""

    def __init__(self, x: pd.Series, log_from: float | None) -> None:
        self._kind, self._zone, self._log_from = (
            x.dtype.kind,
            getattr(x.dtype, "tz", None),
            log_from,
        )
        self._has_missing = bool(x.isna().any())
        self._unit = ("days", pd.Timedelta(days=1))
        if self._kind == "m":
            units = [(name, pd.Timedelta(1, name)) for name in ("days", "hours", "minutes")]
            reach = x.abs().max()
            fitting = (unit for unit in units if reach >= 3 * unit[1])
            self._unit = next(fitting, ("seconds", pd.Timedelta(seconds=1)))
        self.note = f" ({self._unit[0]})" if self._kind == "m" else " (log scale)" * bool(log_from)
        values = self._numbers(x.dropna())
        self._ends = (values.min(), values.max()) if len(values) else (0.0, 0.0)
        self._apart = self._beyond(0.2)
        self.jitter = self._apart - self._beyond(0.16)

    def _beyond(self, share: float) -> float:
        """The value that lies this share of the axis past the largest."""
        low, high = self._ends
        if self._log_from is None:
            return high + share * (high - low or 1.0)
        return high * (high / max(low, self._log_from / 10)) ** share

    def _numbers(self, x: pd.Series) -> Floats:
        if self._kind == "M":
            from matplotlib.dates import date2num

            return np.asarray(date2num(pd.to_datetime(x, utc=True).dt.tz_convert(None).to_numpy()))
        return (x / self._unit[1] if self._kind == "m" else x).to_numpy(float)

    def place(self, x: pd.Series) -> Floats:
        return np.where(x.isna(), self._apart, self._numbers(x))

    def is_apart(self, x: pd.Series) -> np.ndarray:
        return x.isna().to_numpy() | (self._ends[0] == self._ends[1])

    def format(self, axis: Any) -> None:
        from matplotlib import dates, ticker

        if self._kind == "M":
            locator = dates.AutoDateLocator(self._zone, minticks=2, maxticks=6)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, self._zone))
        elif self._log_from is None:
            usual = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*self._ends)
            letters = (
                max(len(f"{tick:.7g}") for tick in np.round(usual, 12)) + 1 + self._has_missing
            )
            count = int(np.clip(_LETTERS_ACROSS // letters, 4, 6))
            axis.set_major_locator(ticker.MaxNLocator(count, steps=[1, 2, 5, 10]))
        else:
            low, high = self._ends
            first = (
                np.ceil(np.log10(self._log_from) - 1e-9) if low > 0 else np.log10(self._log_from)
            )
            powers = np.arange(round(first), np.log10(high) + 1e-9)
            ticks = 10.0 ** powers[:: -(-len(powers) // 4) or 1]
            ticks = np.outer(ticks, [1, 3]).ravel() if len(ticks) < 3 else ticks
            axis.set_major_locator(ticker.FixedLocator([0.0] * int(low <= 0) + list(ticks)))
            axis.set_major_formatter(lambda x, _: _short_number(x))
            axis.set_minor_formatter(ticker.NullFormatter())

    def finish(self, ax: Axes) -> None:
        if self._log_from is not None and self._ends[0] > 0:
            ax.set_xscale("log")
        elif self._log_from is not None:
            ax.set_xscale("symlog", linthresh=self._log_from, linscale=0.6)
        self.format(ax.xaxis)
        if self._has_missing:
            ax.set_xlim(right=self._beyond(0.3))
            ax.axvline(self._beyond(0.09), color="0.6", linewidth=0.5)
            first, last = ax.get_xlim()[0], self._beyond(0.04)
            ax.set_xticks([tick for tick in ax.get_xticks() if first <= tick <= last])
            ax.set_xticks([self._apart], ["NA"], minor=True, fontsize="small")
