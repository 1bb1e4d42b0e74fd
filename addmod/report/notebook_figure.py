"""A figure that a notebook shows once."""

from __future__ import annotations

import matplotlib.pyplot as plt
from matplotlib import figure


class Figure(figure.Figure):
    """A notebook shows a cell's value and then every open figure, so a returned one comes twice."""

    def _repr_mimebundle_(self, **options: object) -> None:
        """Close the figure as it is shown. `None` leaves the drawing to the usual formatters."""
        if "inline" in plt.get_backend():
            plt.close(self)
