"""A picture of a training file: a few recordings, with a panel for each receiver."""

import numpy as np
from matplotlib.figure import Figure

from crews_jax.captures.recipe import Recipe
from crews_jax.captures.recipes import steps_of
from sweep_jax.reports.plots import add_note, new_figure, plain

MAX_RECORDINGS = 4
MAX_RECEIVERS = 8


def preview(arrays: dict[str, np.ndarray], recipe: Recipe) -> Figure:
    """The first recording of each of the first classes."""
    steps, seconds = steps_of(recipe.recipe), recipe.span
    firsts = np.unique(arrays["label"], return_index=True)[1]
    shown = list(dict.fromkeys([*firsts, *range(len(arrays["label"]))]))[:MAX_RECORDINGS]
    receivers = arrays["receiver_names"][:MAX_RECEIVERS]
    figure, axes = new_figure(len(shown), len(receivers), squeeze=False, sharex="row", sharey=True)
    figure.set_size_inches(max(1.7 * len(receivers) + 1.6, 6), 1.5 * len(shown) + 0.7)
    if (hz := arrays.get("doppler_hz")) is not None:
        edge = hz[-1] + (hz[1] - hz[0]) / 2
        bins = -edge, edge
    else:
        bins = 0, arrays["x"].shape[3]
    values = arrays["x"][shown][arrays["present"][shown]]
    shades = {"vmin": values.min() if hz is None else 0, "vmax": values.max()}

    for index, panels in zip(shown, axes, strict=True):
        extent = (0, seconds or (arrays["seconds"][index] if "seconds" in arrays else arrays["x"].shape[2]), *bins)
        for receiver, panel in enumerate(panels):
            panel.grid(False)
            panel.tick_params(labelsize=8)
            is_present = arrays["present"][index, receiver]
            spectra = arrays["x"][index, receiver].T if is_present else [[np.nan]]
            image = panel.imshow(spectra, "magma", origin="lower", aspect="auto", extent=extent, **shades)
            if not is_present:
                panel.text(0.5, 0.5, "absent", transform=panel.transAxes, ha="center", va="center", color="dimgray")
        name, label = arrays["recording"][index], arrays["class_names"][arrays["label"][index]]
        panels[0].set_ylabel(f"{_short(label)}\n{_short(name)}\n{steps.bins}", fontsize=7)
    for top, bottom, receiver in zip(axes[0], axes[-1], receivers, strict=True):
        top.set_title(f"receiver {_short(receiver)}", fontsize=9)
        bottom.set_xlabel("time (s)" if "seconds" in arrays else "frame", fontsize=8)
    scale = figure.colorbar(image, ax=axes, aspect=10 * len(shown), pad=0.01)
    scale.set_label(steps.quantity, fontsize=8)
    scale.ax.tick_params(labelsize=8)
    add_note(figure, str(arrays.get("note", "")))
    return figure


def _short(name: str) -> str:
    return plain(name if len(name) <= 26 else f"...{name[-23:]}")
