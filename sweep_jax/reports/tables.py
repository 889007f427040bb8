"""The two tables of a result folder, rebuilt from its records."""

from typing import TYPE_CHECKING

from sweep_jax.store import files
from sweep_jax.store.folder import ResultFolder
from sweep_jax.store.results import load_results

if TYPE_CHECKING:
    import xarray as xr


def write_tables(folder: ResultFolder) -> "xr.Dataset":
    """Write results.nc and runs.csv for every run that has finished so far."""
    from sweep_jax.reports.summary import final_table

    results = load_results(folder.path)
    if results.sizes["run"]:
        # Through memory, because HDF5 can crash the process when a write to a full disk fails.
        files.write_bytes(folder.path / "results.nc", results.to_netcdf(engine="h5netcdf"))
        files.write_csv(folder.path / "runs.csv", final_table(results))
    return results
