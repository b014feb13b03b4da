"""A pod's run time on a node:

    pull + startup + load + prefill + decode, or train
    pull + run, where a duration or past runs give the container's whole time

To add a term, write its function in `terms/` and give it a line below.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from firstdone.estimate.seconds import Term
from firstdone.estimate.terms import load, run
from firstdone.estimate.terms.inputs import Inputs


class Rule(NamedTuple):
    """How one term is worked out, and how far to trust it."""

    seconds: Callable[[Inputs], Term | None]
    # The typical relative error where it is predicted.
    error: float = 0.5
    # The same for requests in batches, if that differs.
    batched_error: float | None = None
    # It grows with the tokens, and runs on the server's GPUs for a pod that calls one.
    on_tokens: bool = False
    # It is one of the parts of the container's time, so `run` takes its place.
    in_run: bool = True


# In the order in which they happen. An error makes a range that holds about four in five public measurements:
# see tests.bench.accuracy.
FORMULA = {
    "pull": Rule(load.pull, in_run=False),
    "startup": Rule(load.startup),
    "load": Rule(load.seconds),
    "prefill": Rule(run.prefill, error=0.35, on_tokens=True),
    "decode": Rule(run.decode, error=0.2, batched_error=0.35, on_tokens=True),
    "train": Rule(run.train, error=0.25, on_tokens=True),
    "run": Rule(run.seconds, error=0.25, in_run=False),
}
TOKEN_TERMS = tuple(name for name, part in FORMULA.items() if part.on_tokens)


def terms_of(inputs: Inputs, names: Iterable[str] = FORMULA) -> dict[str, Term]:
    """Those that the pod has."""
    if inputs.work.duration or inputs.past:
        names = [name for name in names if not FORMULA[name].in_run]
    return {name: term for name in names if (term := FORMULA[name].seconds(inputs))}
