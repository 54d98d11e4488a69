"""The results as `evaluate` returns them, with the methods that save them."""

from os import PathLike
from pathlib import Path

from retriever.evaluation import destinations, plots, report
from retriever.evaluation.results import Results


class Evaluation(Results):
    """Several systems' scores on the same queries. See `Results` for the figures."""

    def save_plot(self, path: str | PathLike[str]) -> None:
        """Draw the precision-recall curves, and any learning curve, as .png or .svg."""
        destinations.write(Path(path), plots.overview(self, plots.format_of(Path(path))))

    def save_report(self, path: str | PathLike[str]) -> None:
        """Write one HTML page that needs no other file and no network."""
        destinations.write(Path(path), report.page(self).encode(errors="replace"))
