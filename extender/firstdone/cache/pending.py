"""Pending pods in the engine's terms, and the snapshots that it reads."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.limits import due, why_left_out, why_untimed
from firstdone.cache.reach import accepting, unsound, will_be_tried
from firstdone.cache.wait_state import Outline
from firstdone.estimate.arrays import Floats, Mask
from firstdone.scheduler import holds
from firstdone.scheduler.order import MOST_PLANNED
from firstdone.scheduler.pods import Evicts, PendingPod, RunTimes, packed
from firstdone.scheduler.reasons import Cause, Reason
from firstdone.scheduler.settings import Mode
from firstdone.scheduler.snapshot import Snapshot
from firstdone.workload.pod import Pod

# Calls a function where the cache may be read, which in the extender is only on its event loop.
Reading = Callable[[Callable[[], Any]], Any]

# Some controllers make a gang's members only after others run, so those present are let go after this long.
MEMBERS_WAIT_S = 30.0
# An outline only ranks its pod for the shortlist, so it may be this old.
OUTLINE_LIFE_S = 30.0
# Pods read at one go, between two chances for a request to be answered.
STRIDE = 8
# A snapshot keeps run times until their arrays have this many entries, which is 48 MB.
KEPT_ENTRIES = 3_000_000
# These bound the work of one request. A rival that it misses is still kept from the GPU by `turned_down`.
RIVALS_ALIKE, MOST_RIVALS = 4, 32


def pending_pod(cache: Cache, pod: Pod, now: float, offered: Mask | None = None) -> PendingPod:
    """As it is just now, with the nodes `offered` to it. A gang's member stands for all that wait."""
    outline, times = _outlined(cache, pod, now, offered)
    return _with_its_gang(cache, pod, _alone(cache, pod, outline, lambda: times, now))


def snapshot_around(cache: Cache, pod: Pod, now: float) -> Snapshot:
    """The cache itself, uncopied, with only the pending pods that bear on holding this one."""
    rivals = islice(_rivals(cache, pod), MOST_RIVALS)
    pending = {entry.key: entry for entry in (_roughly(cache, each, now) for each in rivals)}
    return Snapshot(
        settings=cache.settings,
        usage=cache.usage,
        pending=pending,
        starts=cache.starts,
        foreign=cache.foreign,
    )


def take_snapshot(
    cache: Cache,
    now: float,
    *,
    pods: Callable[[], Iterable[Pod]] | None = None,
    reading: Reading = lambda read: read(),
    kept_entries: int = KEPT_ENTRIES,
) -> Snapshot:
    """A copy, with every pod that will come for a GPU. Those are read a little later, a few at a time."""
    pending: dict[str, PendingPod] = {}

    def copy() -> tuple[Snapshot, list[Pod]]:
        snapshot = Snapshot(
            settings=cache.settings,
            usage=cache.usage.copy(),
            pending=pending,
            starts=cache.starts.copy(),
            shares={name: share for (_, name), share in cache.shares.items()},
            foreign=dict(cache.foreign),
        )
        return snapshot, [pod for pod in (pods or cache.unplaced)() if pod.gpus]

    copied: tuple[Snapshot, list[Pod]] = reading(copy)
    snapshot, waiting = copied
    kept = _KeptTimes(cache, now, reading, snapshot.usage.size, kept_entries)
    alone: dict[str, PendingPod] = {}

    def read(batch: Sequence[Pod]) -> None:
        for pod in (each for each in batch if will_be_tried(cache, each)):
            alone[pod.uid] = entry = _by_outline(cache, pod, now, partial(kept.of, pod), kept.keep)
            if not (pod.gang and pod.gang.key in pending and entry.planned):
                entry = _with_its_gang(cache, pod, entry)
                pending[entry.key] = entry

    for first in range(0, len(waiting), STRIDE):
        reading(partial(read, waiting[first : first + STRIDE]))
    for gang in [each for each in pending.values() if each.members and each.slowest is None]:
        # Nothing will keep its members together, so each takes a GPU when it can.
        if not holds.may_hold(snapshot, gang, now):
            reason, _ = holds.why_unplanned(snapshot, gang, now), pending.pop(gang.key)
            members = (alone[uid] for uid in gang.members if uid in alone)
            pending |= {each.key: replace(each, planned=False, reason=reason) for each in members}
    return snapshot


def why_unplanned(cache: Cache, pod: Pod, now: float) -> Reason | None:
    """None if the plan orders this pod by its length, and may hold it."""
    if reason := why_left_out(cache, pod):
        return reason
    return holds.why_unplanned(snapshot_around(cache, pod, now), _roughly(cache, pod, now), now)


def held_until(cache: Cache, pod: Pod, now: float) -> float:
    """The end of its `max-wait`."""
    entry = _by_outline(cache, pod, now, partial(_times, cache, pod, now))
    return holds.hold_until(Snapshot(settings=cache.settings, usage=cache.usage, pending={}), entry)


class _KeptTimes:
    """The run times of a snapshot's pods, over the nodes that it has. The rest are worked out again."""

    def __init__(self, cache: Cache, now: float, reading: Reading, nodes: int, entries: int) -> None:
        self._cache, self._now, self._reading, self._nodes = cache, now, reading, nodes
        self._most = max(entries // max(nodes, 1), 2 * MOST_PLANNED)
        self._kept: dict[str, RunTimes] = {}

    def of(self, pod: Pod) -> RunTimes:
        times = self._kept.pop(pod.uid, None) or self._reading(partial(_times, self._cache, pod, self._now))
        return self.keep(pod, times)

    def keep(self, pod: Pod, times: RunTimes) -> RunTimes:
        if len(times.seconds) > self._nodes:
            times = RunTimes._make(None if each is None else each[: self._nodes] for each in times)
        self._kept[pod.uid] = times
        if len(self._kept) > self._most:
            del self._kept[next(iter(self._kept))]
        return times


def _outlined(cache: Cache, pod: Pod, now: float, offered: Mask | None = None) -> tuple[Outline, RunTimes]:
    found, accepted = cache.estimated(pod), accepting(cache, pod)
    if offered is not None:
        # kube-scheduler knows best, whatever we make of the pod's rules.
        accepted = accepted | offered
    is_filtered = (offered is not None or cache.is_ours(pod)) and cache.settings.mode is not Mode.SHADOW
    reach, times = found.on(accepted & found.estimates.fits if is_filtered else accepted)
    least, kind = float(times.seconds.min(initial=math.inf)), cache.kind_of(pod, found.basis)
    outline = Outline(now, cache.fleet.membership, kind, least, reach, packed(accepted))
    if pod.uid in cache.pending:
        cache.outlines[pod.uid] = outline
    return outline, times


def _roughly(cache: Cache, pod: Pod, now: float) -> PendingPod:
    """By an outline that may be a little old, which spares an estimate."""
    return _with_its_gang(cache, pod, _by_outline(cache, pod, now, partial(_times, cache, pod, now)))


def _times(cache: Cache, pod: Pod, now: float) -> RunTimes:
    return _outlined(cache, pod, now)[1]


def _by_outline(
    cache: Cache,
    pod: Pod,
    now: float,
    times: Callable[[], RunTimes],
    keep: Callable[[Pod, RunTimes], object] = lambda pod, times: None,
) -> PendingPod:
    outline = cache.outlines.get(pod.uid)
    if not outline or now - outline.made > OUTLINE_LIFE_S or outline.membership != cache.fleet.membership:
        outline, fresh = _outlined(cache, pod, now)
        keep(pod, fresh)
    return _alone(cache, pod, outline, times, now)


def _alone(cache: Cache, pod: Pod, outline: Outline, times: Callable[[], RunTimes], now: float) -> PendingPod:
    state, job, left_out = cache.wait_state(pod), cache.job_of(pod), why_left_out(cache, pod)
    reason, limit = left_out or why_untimed(cache, pod), pod.work.max_wait if pod.work else None
    doubted = [nodes for _, nodes in unsound(cache, pod, now)]
    job_ends = (job.start or pod.created) + job.deadline if job and job.deadline else math.inf
    return PendingPod(
        key=pod.uid,
        kind=outline.kind,
        priority=pod.priority,
        created=pod.created,
        resource=pod.gpu_resource,
        gpus=pod.gpus,
        requests=tuple(pod.requests.items()),
        reach=outline.reach,
        accepted=outline.accepted,
        least=outline.least,
        times=times,
        planned=cache.is_ours(pod) and not left_out,
        reason=reason,
        ours=cache.is_ours(pod),
        ends=cache.is_a_job(pod),
        evicts=_evicts(pod),
        max_wait=0.0 if reason and reason.cause is Cause.INFERRED_MODEL else limit,
        due=due(cache, pod),
        deadline=pod.deadline or math.inf,
        ends_by=min(job_ends, pod.ends_by or math.inf),
        held=state.first_held is not None and not state.stuck,
        idled=state.idled,
        supposed_idled=state.supposed_idled,
        unoffered=packed(cache.fleet.named(state.unoffered)) if state.unoffered else b"",
        unsound=packed(np.logical_or.reduce(doubted)) if doubted else b"",
    )


def _evicts(pod: Pod) -> Evicts:
    if pod.scheduling.nominated:
        return Evicts.ALREADY
    if not pod.scheduling.may_preempt:
        return Evicts.NOTHING
    return Evicts.OTHERS if pod.ask and pod.ask.selection else Evicts.ANYTHING


def _with_its_gang(cache: Cache, pod: Pod, entry: PendingPod) -> PendingPod:
    if not entry.planned or not (gang := cache.gang_of(pod)) or not gang.size:
        return entry
    others = [each for each in cache.members.of(gang.key) if each.uid != pod.uid]
    bound = [cache.occupants[each.uid] for each in others if each.uid in cache.occupants]
    waiting = [pod, *(p for p in others if p.uid not in cache.occupants and not p.scheduling.dormant)]
    if (missing := gang.size - len(bound)) <= 0:
        return replace(entry, planned=False, reason=Reason(Cause.GANG, "enough of its gang is running"))
    if any(_needs(each) != _needs(pod) for each in waiting):
        return replace(entry, planned=False, reason=Reason(Cause.GANG, "its gang's members need unlike GPUs"))
    requests = {name: max(each.requests.get(name, 0) for each in waiting) for name in pod.requests}
    rows = [cache.fleet.rows[each.node] for each in bound if each.node in cache.fleet.rows]
    seconds: Floats = cache.estimated(pod).seconds[rows]
    created, states = min(each.created for each in waiting), [cache.wait_state(each) for each in waiting]
    newest = max(each.scheduling.admitted or each.created for each in waiting)
    is_short = len(waiting) < missing and not bound
    return replace(
        entry,
        key=gang.key,
        created=created,
        requests=tuple(requests.items()),
        members=tuple(sorted(each.uid for each in waiting)),
        size=min(missing, len(waiting)),
        complete_at=newest + MEMBERS_WAIT_S if is_short else -math.inf,
        slowest=float(seconds.max(initial=0)) if bound else None,
        held=any(each.first_held is not None for each in states),
        idled=max(each.idled for each in states),
        supposed_idled=max(each.supposed_idled for each in states),
        unoffered=packed(cache.fleet.named(set().union(*(each.unoffered for each in states)))),
    )


def _needs(pod: Pod) -> object:
    return pod.gpus, pod.gpu_resource, pod.priority, pod.scheduling.constraints


def _rivals(cache: Cache, pod: Pod) -> Iterator[Pod]:
    """Pods of another priority that could take a GPU now: a few of each template will do."""
    for likeness, pods in cache.contenders.items():
        if likeness.priority == pod.priority or likeness.gpu_resource != pod.gpu_resource:
            continue
        if (
            cache.eligibility.accepted(likeness.constraints) & cache.usage.has_room_for(likeness.requests)
        ).any():
            yield from islice((each for each in pods.values() if _is_a_rival(cache, each, pod)), RIVALS_ALIKE)


def _is_a_rival(cache: Cache, other: Pod, pod: Pod) -> bool:
    state = cache.wait_state(other)
    matters = other.priority < pod.priority or state.first_held is not None
    return matters and other.uid not in cache.occupants and not state.stuck and will_be_tried(cache, other)
