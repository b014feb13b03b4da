"""Keeps a declared speed where a few jobs differ from it by no more than such jobs differ among themselves.

A job's `tokens` are often a guess, so its time can be far off on a node whose figures are right.
"""

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.learned.regression import Fit

# From this many jobs on, a node's own are believed in full.
SETTLED_JOBS = 5


def less_luck(fits: Fit[Floats], priors: Floats, *, jobs: Floats, declared: Mask) -> Fit[Floats]:
    """The fits of one kind of work, with each `declared` entry's drawn towards its line of `priors`."""
    freedom = fits.freedom[declared].sum()
    if not (noise := fits.scatter[declared].sum() / max(freedom, 1)):
        return fits
    offset, luck = fits.offset[declared], noise / np.maximum(jobs[declared], 1)
    # Empirical Bayes: how wrong these nodes' declarations are is what their offsets leave after luck.
    wrongness = max(float(np.mean(offset**2 - luck)), 0.0)
    # One wrong node among many right ones must stand out, so none is moved by over a standard error.
    least = 1 - np.sqrt(luck / np.maximum(offset**2, luck))
    doubt = np.zeros(len(jobs))
    doubt[declared] = 1 - np.maximum(wrongness / (wrongness + luck), least)
    doubt[jobs >= SETTLED_JOBS] = 0
    startup, _, prompt_token, token = priors.T

    def drawn(learned: Floats, prior: Floats | float) -> Floats:
        return np.where(doubt > 0, learned + doubt * (prior - learned), learned)

    return fits._replace(
        startup=drawn(fits.startup, startup),
        load_factor=drawn(fits.load_factor, 1.0),
        prompt_token=drawn(fits.prompt_token, prompt_token),
        token=drawn(fits.token, token),
    )
