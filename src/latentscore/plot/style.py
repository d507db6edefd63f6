"""What all figures share: colours, axes and the handling of users' text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colour-blind-safe palette, less the yellow that is faint on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_LINE_STYLES = ("-", "--", ":", "-.")
GREY = "#555555"
_ROW_HEIGHT, _MOST_ROW_LABELS = 0.19, 120  # inches; more labels than this make a figure too tall


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def ordered_colours(n: int) -> list[Any]:
    """Return distinct colours for any number of ordered things, such as categories."""
    if n <= len(PALETTE):
        return list(PALETTE[:n])
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0, 0.9, n)))


def dashes(number: int) -> Any:
    """Return a dash pattern that no other number has."""
    return _LINE_STYLES[number] if number < 3 else (0, (5, 1.5) + (1, 1.5) * (number - 2))


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def line_style(number: int) -> str:
    """Return a dash pattern that changes each time the colours run out."""
    return _LINE_STYLES[number // len(PALETTE) % len(_LINE_STYLES)]


def as_typed(text: Any) -> str:
    """Escape users' text, which matplotlib would read as mathematics between dollar signs."""
    text = ", ".join(map(str, text)) if isinstance(text, tuple) else text  # a criterion and a rater
    return str(text).replace("$", r"\$")


def _pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ModuleNotFoundError as error:
        raise ImportError(
            "latentscore.plot needs matplotlib. Install it with: pip install matplotlib"
        ) from error
    return plt


def new_panels(n: int) -> np.ndarray:
    """Return `n` axes, in rows of a new figure."""
    across = min(n, 3 if n <= 9 else 4 if n <= 24 else 6)
    down = -(-n // across)
    figure = _pyplot().figure(figsize=(2.7 * across, 2.3 * down), layout="constrained")
    return np.array([figure.add_subplot(down, across, k + 1) for k in range(n)])


def label_outer_panels(panels: np.ndarray) -> None:
    """Name the axes once for each row and column. Ticks stay, as the scales may differ."""
    across = panels[0].get_gridspec().ncols
    for number, ax in enumerate(panels):
        if number % across:
            ax.set_ylabel("")
        if number + across < len(panels):
            ax.set_xlabel("")


def prepare_axes(
    ax: Axes | None, *, xlabel: Any, ylabel: Any, size: tuple[float, float] = (6.4, 4.2)
) -> Axes:
    """Label the user's axes, or new ones in a figure of `size` inches."""
    if ax is None:
        _, ax = _pyplot().subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=as_typed(xlabel), ylabel=as_typed(ylabel))
    return ax


def row_figure_size(n_rows: int, per_row: int = 1, extra: float = 0.0) -> tuple[float, float]:
    """Return the size for `n_rows` labelled rows, each with `per_row` marks above one another."""
    height = min(n_rows * max(1, 0.7 * per_row), _MOST_ROW_LABELS) * _ROW_HEIGHT
    return 7.2, max(3.0, 1.0 + height) + extra


def label_rows(ax: Axes, labels: Sequence[Any], top: float = -0.6, stripes: bool = True) -> None:
    """Name the rows from the top down, in type as large as the axes have room for."""
    ax.set_ylim(len(labels) - 0.4, top)
    points_a_row = ax.bbox.height * 72 / ax.figure.dpi / (len(labels) - top)
    step = int(np.ceil(4.5 / points_a_row))
    ax.set_yticks(
        range(0, len(labels), step),
        [as_typed(label) for label in labels[::step]],
        fontsize=min(10, points_a_row * step),
    )
    ax.tick_params(axis="y", length=0)
    for row in range(0, len(labels), 2) if step == 1 and stripes else ():
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)


def offset(number: int, n_series: int) -> float:
    """Return a series' place, from -0.5 to 0.5, among those that share a tick."""
    return (number + 0.5) / n_series - 0.5


def nudged(ax: Axes, number: int, n_series: int) -> Any:
    """Return the data's transform, moved sideways by a few points for each series."""
    from matplotlib.transforms import ScaledTranslation

    inches = offset(number, n_series) * min(0.07 * n_series, 0.3)
    return ax.transData + ScaledTranslation(inches, 0, ax.figure.dpi_scale_trans)


def level_label(level: Any) -> str:
    return f"{level:.4g}" if isinstance(level, float) and abs(level) < 1000 else str(level)


def key(**look: Any) -> Any:
    """Return a line that exists only to be shown in a legend."""
    from matplotlib.lines import Line2D

    return Line2D([], [], **look)


def add_legend(
    ax: Axes,
    handles: Sequence[Any],
    labels: Sequence[Any],
    title: Any = "",
    *,
    beside: bool = False,
    **look: Any,
) -> None:
    """Add a legend, `beside` the axes where the data leave no corner free."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
    # matplotlib before 3.10 drops labels that start with "_", so the text is set afterwards.
    legend = ax.legend(
        handles, [""] * len(handles), title=as_typed(title), frameon=False, **place, **look
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(as_typed(label))
