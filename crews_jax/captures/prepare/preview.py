"""A picture of a training file: a few recordings, with a panel for each receiver."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sweep_jax.reports.plots import add_note, new_figure, plain

MAX_RECORDINGS = 4
MAX_RECEIVERS = 8


def preview(arrays: dict[str, np.ndarray], seconds: float | None = None) -> Figure:
    """The first recording of each of the first classes. `seconds` is the frames' span, if all share one."""
    firsts = np.unique(arrays["label"], return_index=True)[1]
    shown = list(dict.fromkeys([*firsts, *range(len(arrays["label"]))]))[:MAX_RECORDINGS]
    receivers = arrays["receiver_names"][:MAX_RECEIVERS]
    figure, axes = new_figure(len(shown), len(receivers), squeeze=False, sharex="row", sharey=True)
    figure.set_size_inches(max(1.7 * len(receivers) + 1.6, 6), 1.5 * len(shown) + 0.7)
    hz = arrays["doppler_hz"]
    edge = hz[-1] + (hz[1] - hz[0]) / 2
    brightest = arrays["x"][shown].max()

    for index, panels in zip(shown, axes, strict=True):
        extent = (0, seconds or arrays["seconds"][index], -edge, edge)
        for receiver, panel in enumerate(panels):
            panel.grid(False)
            panel.tick_params(labelsize=8)
            is_present = arrays["present"][index, receiver]
            spectra = arrays["x"][index, receiver].T if is_present else [[np.nan]]
            image = panel.imshow(spectra, "magma", vmin=0, vmax=brightest, origin="lower", aspect="auto", extent=extent)
            if not is_present:
                panel.text(0.5, 0.5, "absent", transform=panel.transAxes, ha="center", va="center", color="dimgray")
        name, label = arrays["recording"][index], arrays["class_names"][arrays["label"][index]]
        panels[0].set_ylabel(f"{_short(label)}\n{_short(name)}\nDoppler (Hz)", fontsize=7)
    for top, bottom, receiver in zip(axes[0], axes[-1], receivers, strict=True):
        top.set_title(f"receiver {_short(receiver)}", fontsize=9)
        bottom.set_xlabel("time (s)", fontsize=8)
    scale = figure.colorbar(image, ax=axes, aspect=10 * len(shown), pad=0.01)
    scale.set_label("square root of power", fontsize=8)
    scale.ax.tick_params(labelsize=8)
    add_note(figure, str(arrays.get("note", "")))
    return figure


def _short(name: Any) -> str:
    return plain(name if len(name) <= 26 else f"...{name[-23:]}")
