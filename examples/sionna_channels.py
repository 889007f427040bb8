"""Make a file of channel coefficients with Sionna: 3GPP's TDL-A profile, for devices that walk.

python examples/sionna_channels.py channels.npz
fl-sweep --fading=rayleigh,channels.npz --clients=20 --antennas=4 --seed=0..2
"""

import sys
from pathlib import Path

import numpy as np
from sionna.phy import config
from sionna.phy.channel.tr38901 import TDL

ROUNDS, DEVICES, ANTENNAS, ROUNDS_A_SECOND = 200, 20, 4, 100

config.seed = 0
model = TDL("A", delay_spread=30e-9, carrier_frequency=3.5e9, min_speed=0.5, max_speed=1.5, num_tx_ant=ANTENNAS)
paths, _ = model(batch_size=DEVICES, num_time_steps=ROUNDS, sampling_frequency=ROUNDS_A_SECOND)
# (device, 1, 1, 1, antenna, path, time). A narrow band sees the sum of the paths.
h = paths.cpu().numpy()[:, 0, 0, 0].sum(axis=2).transpose(2, 0, 1)
with Path(sys.argv[1]).open("xb") as file:
    np.savez(file, h=h)
