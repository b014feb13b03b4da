"""How long GPUs stood idle because pods were held, worked out from when each pod had its GPUs."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from firstdone.estimate.arrays import Ints
from firstdone.formats.history import FinishedPod
from firstdone.simulate.scenario import Scenario, Task


def idle_gpu_seconds(
    scenario: Scenario, ran: Iterable[tuple[Task, FinishedPod]], counted: set[str], origin: float
) -> float:
    """Free GPUs that the `counted` pods could have taken while held. Two pods beside one GPU count once."""
    changes = [(each.start, each.row, -each.gpus) for each in scenario.taken]
    changes += [(each.end, each.row, each.gpus) for each in scenario.taken]
    holds: list[tuple[float, int, int]] = []
    kinds: dict[int, Task] = {}
    for task, pod in ran:
        row, start = scenario.rows[pod.node, pod.gpu_resource], pod.bound - origin
        changes += [(start, row, -pod.gpus), (pod.ended - origin, row, pod.gpus)]
        if pod.held_s and pod.mark in counted:
            kinds[reach := task.pending.reach] = task
            holds += [(start - pod.held_s, reach, 1), (start, reach, -1)]

    free, held, idle, before = scenario.gpus.copy(), Counter[int](), 0.0, 0.0
    events = sorted([*((*each, False) for each in changes), *((*each, True) for each in holds)])
    for moment, subject, change, is_hold in events:
        if held and moment > before:
            idle += (moment - before) * _usable(free, held, kinds)
        before = moment
        if is_hold:
            held += Counter({subject: change})
        else:
            free[subject] += change
    return idle


def _usable(free: Ints, held: Mapping[int, int], kinds: Mapping[int, Task]) -> int:
    nodes, wanted = np.zeros(len(free), np.bool_), 0
    for reach, pods in held.items():
        task = kinds[reach]
        room = task.fits & (free >= task.job.gpus)
        nodes |= room
        wanted += min(pods, int((free[room] // task.job.gpus).sum())) * task.job.gpus
    return min(wanted, int(free[nodes].sum()))
