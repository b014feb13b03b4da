"""One run of `firstdone simulate`: each strategy on the fleet, as it is and as it might be; and its JSON."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import compress
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from firstdone.kube.quantities import BadValueError, quoted
from firstdone.kube.units import some_of
from firstdone.scheduler.settings import Settings
from firstdone.simulate.scenario import Scenario, build_scenario
from firstdone.simulate.sources import Replayed
from firstdone.simulate.strategies import Outcome, Run, Strategy, simulate
from firstdone.workload.node import Node

# A warning names this many jobs or nodes, and counts the rest.
MOST_NAMED = 10

Warn = Callable[[str], None]


class Trial(NamedTuple):
    """The outcomes on the fleet with the nodes `added` and `removed`, and `before` that change."""

    scenario: Scenario
    outcomes: list[Outcome]
    before: dict[Strategy, Outcome]
    added: list[str]
    removed: list[str]

    @property
    def unplanned(self) -> Counter[str]:
        return Counter(run.unplanned for run in self.outcomes[-1].runs if run.unplanned)

    def as_json(self) -> dict[str, Any]:
        results = [
            _as_json(self.scenario, outcome) | _before_as_json(self.before.get(outcome.strategy))
            for outcome in self.outcomes
        ]
        return ({"policies": results} if results[1:] else results[0]) | {
            "unplaced": [{"name": name, "reason": reason} for name, reason in self.scenario.unplaced.items()],
            "unplanned": dict(self.unplanned),
            "added": self.added,
            "removed": self.removed,
        }


def run_trial(
    given: Replayed,
    settings: Settings,
    strategies: Sequence[Strategy],
    *,
    added: Sequence[Node],
    removed: Sequence[str],
    lengths_known: bool,
    seed: int,
    warn: Warn,
) -> Trial:
    build = partial(
        build_scenario,
        submissions=given.jobs,
        settings=settings,
        known=given.known,
        bystanders=given.bystanders,
        lengths_known=lengths_known,
    )
    scenario = build([*given.nodes, *added], closed=(closed := _removed(given, removed)))
    _report_gaps(scenario, warn)
    _report_unusable(scenario, added, warn)
    outcomes = [simulate(scenario, each, seed=seed) for each in strategies]
    before = _before(lambda: build(given.nodes), strategies, seed) if added or closed else {}
    return Trial(scenario, outcomes, before, [node.name for node in added], closed)


def _removed(given: Replayed, names: Sequence[str]) -> list[str]:
    known, names = [node.name for node in given.nodes], [name.strip() for name in names]
    if missing := [name for name in names if name not in known]:
        some = ", ".join(sorted(known)[:MOST_NAMED])
        raise BadValueError(
            f"--remove-node is {quoted(missing[0])}, which is no node of the fleet; it has {some}"
        )
    return list(dict.fromkeys(names))


def _before(build: Callable[[], Scenario], names: Iterable[Strategy], seed: int) -> dict[Strategy, Outcome]:
    """On the fleet as it is. Empty if that can run no job."""
    try:
        scenario = build()
    except BadValueError:
        return {}
    return {name: simulate(scenario, name, seed=seed) for name in names if scenario.jobs}


def _report_gaps(scenario: Scenario, warn: Warn) -> None:
    unplaced = list(scenario.unplaced.items())
    for name, reason in unplaced[:MOST_NAMED]:
        warn(f"job {name} fits on no node, and is left out: {reason}")
    if unplaced[MOST_NAMED:]:
        warn(f"{len(unplaced) - MOST_NAMED:,} more jobs fit on no node; -o json lists them all")
    if not scenario.jobs:
        raise BadValueError("no job fits on any node")
    if job := scenario.first_guessed:
        model = f"model {quoted(job.work.model)}" if job.work.model else "no model"
        warn(
            f"run times on {some_of(scenario.guessed, MOST_NAMED)} are guesses, and so is this result; "
            f"the first is job {job.name}, with {model}. Run the probe there, or declare their figures"
        )


def _report_unusable(scenario: Scenario, added: Sequence[Node], warn: Warn) -> None:
    wanted = np.logical_or.reduce([scenario.start.nodes(job.pod.reach) for job in scenario.jobs])
    usable = set(compress(scenario.nodes, wanted))
    for name in [node.name for node in added if node.name not in usable][:MOST_NAMED]:
        warn(
            f"no job can use {name}, for its GPUs, labels or taints; describe it in a file, and give "
            "that to --add-node"
        )


def _as_json(scenario: Scenario, outcome: Outcome) -> dict[str, Any]:
    return {
        "policy": outcome.strategy,
        **_times(outcome),
        "gpu_s": outcome.gpu_seconds,
        "gpu_use": outcome.gpu_use,
        "namespaces": {name: _team_as_json(runs) for name, runs in outcome.by_namespace().items()},
        "jobs": [
            {
                "name": run.job.name,
                "namespace": run.job.pod.namespace,
                "node": scenario.nodes[run.rows[0]],
                "nodes": [scenario.nodes[row] for row in run.rows],
                "arrival_s": run.job.pod.created,
                "start_s": run.start,
                "finish_s": run.finish,
            }
            for run in outcome.runs
        ],
    }


def _team_as_json(runs: Sequence[Run]) -> dict[str, float]:
    return {
        "jobs": len(runs),
        "mean_s": fmean(run.completion for run in runs),
        "wait_s": fmean(run.start - run.job.pod.created for run in runs),
        "gpu_s": sum(run.gpu_seconds for run in runs),
    }


def _times(outcome: Outcome) -> dict[str, float]:
    return {"mean_s": outcome.mean, "median_s": outcome.median, "p99_s": outcome.p99}


def _before_as_json(outcome: Outcome | None) -> dict[str, Any]:
    return {} if outcome is None else {"before": _times(outcome) | {"jobs": len(outcome.runs)}}
