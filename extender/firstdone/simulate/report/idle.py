"""How long GPUs stood idle because pods were held, worked out from when each pod had its GPUs."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from firstdone.estimate.arrays import Ints
from firstdone.formats.history import FinishedPod
from firstdone.scheduler.pods import unpacked
from firstdone.simulate.scenario import Arrival, Scenario


def idle_gpu_seconds(
    scenario: Scenario, ran: Iterable[tuple[Arrival, FinishedPod]], counted: set[str], origin: float
) -> float:
    """Free GPUs that the `counted` pods could have taken while held. Two pods beside one GPU count once."""
    visits = [(pod.start, end, pod.row, int(pod.requests[pod.resource])) for pod, end in scenario.visits]
    changes = [(start, row, -gpus) for start, _, row, gpus in visits]
    changes += [(end, row, gpus) for _, end, row, gpus in visits]
    rows, reaches = {name: row for row, name in enumerate(scenario.nodes)}, dict[object, int]()
    holds: list[tuple[float, int, int]] = []
    kinds: dict[int, Arrival] = {}
    for task, pod in ran:
        row, start = rows[pod.node], pod.bound - origin
        changes += [(start, row, -pod.gpus), (pod.ended - origin, row, pod.gpus)]
        if pod.held_s and pod.mark in counted:
            kinds[reach := reaches.setdefault((task.pod.reach, task.pod.gpus), len(reaches))] = task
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


def _usable(free: Ints, held: Mapping[int, int], kinds: Mapping[int, Arrival]) -> int:
    nodes, wanted = np.zeros(len(free), np.bool_), 0
    for reach, pods in held.items():
        task = kinds[reach]
        room = unpacked(task.pod.reach, len(free)) & (free >= task.pod.gpus)
        nodes |= room
        wanted += min(pods, int((free[room] // task.pod.gpus).sum())) * task.pod.gpus
    return min(wanted, int(free[nodes].sum()))
