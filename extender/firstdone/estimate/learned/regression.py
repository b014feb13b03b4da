"""Splits the run times of finished jobs into start-up, load and seconds a token."""

from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.formats.speeds import Run

# One entry's figure, or an array of several entries'.
F = TypeVar("F", float, Floats)

# Each job weighs this much of the one after it.
FADING = 0.85
# The noise in a run time: a part of it, and Kubernetes' rounding of both ends to a second.
NOISE_SHARE = 0.03
NOISE_S = 0.4
# The error to expect of start-up and load before any job has run. A speed's is as large as itself.
FIXED_ERROR_SHARE = 0.3
FIXED_ERROR_S = 1.0
# With less than this share of the uncertainty, start-up and load take none of the blame.
NEGLIGIBLE_BLAME = 0.1
# Tokens keep at least this much of their expected share of a run that was far shorter than expected.
LEAST_TOKEN_SHARE = 0.25
# Noise must never make tokens free: a fitted time a token is at least this much of the first guess.
LEAST_SLOPE = 0.02
# The spread after one job, which more jobs that agree will narrow.
FIRST_SPREAD = 0.15
# From this many jobs on, a node's own are believed in full.
SETTLED_JOBS = 5


class Prior(NamedTuple):
    """What is expected of one kind of work on one node, before any learning. All in seconds."""

    startup: float
    cold_load: float
    prompt_token: float
    token: float


class Fit(NamedTuple, Generic[F]):
    """What one kind of work's run times on one node come to."""

    startup: F
    # Multiplies the expected load.
    load_factor: F
    # Seconds for one, or NaN if no job had any.
    prompt_token: F
    token: F
    # The relative error to expect of a job like those that were seen.
    spread: F
    # The least and the most time that those jobs spent on tokens.
    shortest: F
    longest: F
    # The mean logarithm of their times over the prior's.
    offset: F
    # The sum of squares of what neither that nor the fit explains, and its degrees of freedom.
    scatter: F
    freedom: F


# Learning from a job makes the fit that estimates then ask for, and that judges the next job.
@lru_cache(maxsize=256)
def fit(runs: tuple[Run, ...], prior: Prior) -> Fit[float]:
    """Least squares, drawn towards a first guess that decides whatever the jobs' lengths cannot."""
    # It takes half a second to import, which a command with nothing learned should not pay.
    from scipy.optimize import nnls

    seconds = np.array([run.seconds for run in runs])
    token_times = np.array(
        [(run.prompt_tokens * prior.prompt_token, run.tokens * prior.token) for run in runs]
    )
    loads, load_factor = _loads(runs, prior)
    # A load that was only expected may be too long, so the part that all jobs share is fitted with start-up.
    shared_load = float(loads.min()) if all(run.load_s is None for run in runs) else 0.0
    rest = np.maximum(seconds - loads + shared_load, NOISE_S)
    weights = FADING ** np.arange(len(runs))[::-1]

    typical = float(np.average(rest, weights=weights))
    expected_tokens = max(float(np.average(token_times.sum(axis=1), weights=weights)), 1e-9)
    tokens = _token_part(typical, fixed=prior.startup + shared_load, tokens=expected_tokens)
    slowness = tokens / expected_tokens

    # The unknowns are the fixed seconds, and a factor on each guessed time a token.
    design = np.column_stack((np.ones(len(runs)), token_times * slowness))
    guess, least = np.array([typical - tokens, 1, 1]), np.array([0, LEAST_SLOPE, LEAST_SLOPE])
    pull = np.diag([1 / (FIXED_ERROR_S + FIXED_ERROR_SHARE * typical), 1, 1])
    trust = np.sqrt(weights) / (NOISE_S + NOISE_SHARE * seconds)
    matrix, wanted = np.vstack((design * trust[:, None], pull)), np.concatenate((rest * trust, pull @ guess))
    found = least + nnls(matrix, wanted - matrix @ least)[0]

    errors = (design @ found - rest) / seconds
    startup = round(float(found[0]) - shared_load, 3)
    rates = np.where(
        token_times.any(axis=0), found[1:] * slowness * (prior.prompt_token, prior.token), np.nan
    )
    on_tokens = design[:, 1:] @ found[1:]
    before = (
        prior.startup + np.array([run.coldness for run in runs]) * prior.cold_load + token_times.sum(axis=1)
    )
    offsets = np.log(seconds / np.maximum(before, 1e-9))
    # A line goes through any two jobs, so only their offsets can show that they disagree.
    unexplained, unknowns = (errors, 2) if len(runs) > 2 else (offsets - offsets.mean(), 1)
    return Fit(
        startup=max(startup, 0.0),
        load_factor=load_factor if startup >= 0 else max(0.0, 1 + startup / float(loads.mean())),
        prompt_token=float(rates[0]),
        token=float(rates[1]),
        spread=float(np.sqrt((FIRST_SPREAD**2 + errors @ errors) / len(runs))),
        shortest=float(on_tokens.min()),
        longest=float(on_tokens.max()),
        offset=float(offsets.mean()),
        scatter=float(unexplained @ unexplained),
        freedom=len(runs) - unknowns,
    )


def less_luck(fits: Fit[Floats], priors: Floats, *, jobs: Floats, declared: Mask) -> Fit[Floats]:
    """The fits of one kind of work, with each `declared` entry's drawn towards its line of `priors`.

    A job's `tokens` are often a guess, so its time can be far off on a node whose figures are right. A
    declared speed is kept where a few jobs differ from it by no more than such jobs differ among themselves.
    """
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


def _loads(runs: tuple[Run, ...], prior: Prior) -> tuple[Floats, float]:
    """Each job's load, and how the loads that were reported compare with those expected."""
    expected = np.array([run.coldness * prior.cold_load for run in runs])
    reported = np.array([run.load_s for run in runs], np.float64)
    known = ~np.isnan(reported) & (expected > 0)
    factor = float(np.median(reported[known] / expected[known])) if known.any() else 1.0
    return np.where(known, reported, expected * factor), factor


def _token_part(seconds: float, *, fixed: float, tokens: float) -> float:
    """How much of a run went on tokens, if its error is shared by how uncertain each expected part was."""
    uncertainty = (FIXED_ERROR_S + FIXED_ERROR_SHARE * fixed) ** 2
    blame = uncertainty / (uncertainty + tokens**2)
    part = tokens + (seconds - fixed - tokens) * (1 - blame if blame >= NEGLIGIBLE_BLAME else 1)
    return min(max(part, LEAST_TOKEN_SHARE * seconds * tokens / (fixed + tokens)), seconds)
