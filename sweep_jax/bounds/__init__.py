"""What the checks of both papers' convergence bounds share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from sweep_jax.settings import RunConfig

if TYPE_CHECKING:
    import xarray as xr


def reporter(titles: Mapping[str, str], presets: Mapping[str, RunConfig]) -> Callable[["xr.Dataset", Path], None]:
    """An algorithm's `report`. `titles` describes each bound by the prefix of its columns."""

    def report(results: "xr.Dataset", folder: Path) -> None:
        from sweep_jax.bounds.report import write_report  # pandas and matplotlib are slow to import

        write_report(results, folder, titles, presets)

    return report
