"""MMSE estimation of the virtual channel f = h^H X_p^theta (Eq 9, 10), and the SNR that it leaves."""

from fl_jax.phy.power import Link
from sweep_jax.types import Numbers


def pilot_snr(link: Link) -> Numbers:
    """x = g rho_p, the SNR at which one entry of f is observed."""
    return link.pilot_gain * link.pilot_power


def shrinkage(link: Link) -> Numbers:
    """alpha^2 = x / (x + 1): the factor of Eq 9, and the variance of one entry of the estimate."""
    return pilot_snr(link) / (pilot_snr(link) + 1)


def estimation_error(link: Link) -> Numbers:
    """M / (x + 1), the error variance summed over the M entries. With g = M this is Eq 10."""
    return link.antennas / (pilot_snr(link) + 1)


def effective_snr(link: Link) -> Numbers:
    """gamma_eff = rho_d / (1 + rho_d sigma_e^2) of Eq 13, in which the estimation error counts as noise."""
    return link.data_power / (1 + link.data_power * estimation_error(link))


def mean_dynamic_snr(link: Link, observed_at: Numbers) -> Numbers:
    """x y / (1 + x + y), y = M rho_d: the mean data-phase SNR of a device that saw its channel at the SNR x.

    For x = `pilot_snr(link)` it equals M alpha^2 gamma_eff.
    """
    data_snr = link.antennas * link.data_power
    return observed_at / (1 + (1 + observed_at) / data_snr)
