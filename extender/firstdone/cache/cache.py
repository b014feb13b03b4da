"""The cluster as it changes: nodes, running pods with their expected ends, and pending pods.

Each change is applied in place, at a cost that does not grow with the cluster.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from firstdone.cache.dra.asks import Claimants, ask_of
from firstdone.cache.dra.inventory import DeviceInventory
from firstdone.cache.eligibility import CACHED, Eligibility
from firstdone.cache.estimates import Estimated, KeptEstimates
from firstdone.cache.gangs import Gang, Members, gang_of
from firstdone.cache.health import NodeHealth
from firstdone.cache.occupancy import Occupancy
from firstdone.cache.occupant import JobLimits, Occupant, believed, is_server, latest_end, timing_on, together
from firstdone.cache.progress import Progress
from firstdone.cache.repeats import DEFAULT_SCHEDULER, with_past_runs
from firstdone.cache.volumes import Key, Storage
from firstdone.cache.wait_state import NEVER_TRIED, Contenders, Outline, WaitState
from firstdone.estimate.arrays import Mask
from firstdone.estimate.estimator import Estimator
from firstdone.estimate.hardware.cards import condensed
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.estimate.learned.lengths import Group, JobKind, Length, PastJob, Rung
from firstdone.estimate.learned.table import lengths_of
from firstdone.estimate.totals import Estimates
from firstdone.formats.speeds import Series, Table
from firstdone.models.names import known_as
from firstdone.scheduler.settings import Settings
from firstdone.scheduler.snapshot import Start, Starts
from firstdone.workload.dra.devices import Slice
from firstdone.workload.gangs import GroupTerms
from firstdone.workload.node import Node, offers
from firstdone.workload.pod import Pod, read_pod
from firstdone.workload.workload import Workload


class Cache:
    """Everything that scheduling reads. A watch, a file or a test fills it."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings()
        self.fleet = Fleet()
        self.estimator = Estimator(self.fleet, tie=settings.tie, default_tokens=settings.default_tokens)
        self.eligibility = Eligibility(self.fleet)
        self.storage = Storage(self.fleet, self.eligibility)
        self.devices, self.claimants = DeviceInventory(self.fleet, settings), Claimants()
        self._occupancy = Occupancy(self.fleet, self.storage, self.devices, settings)
        self._kept, self.usage = KeptEstimates(self.estimator), self._occupancy.usage
        # Both by uid. A pending pod that is also an occupant has a reservation.
        self.pending: dict[str, Pod] = {}
        self.occupants = self._occupancy.occupants
        self.contenders, self.progress, self.starts = Contenders(), Progress(), Starts()
        self.members, self.health = Members(), NodeHealth()
        self.wait_states: dict[str, WaitState] = {}
        self.outlines: dict[str, Outline] = {}
        # As in `Snapshot`.
        self.foreign: dict[str, int] = {}
        self.jobs: dict[Key, JobLimits] = {}
        # The seconds between each CronJob's runs.
        self.periods: dict[Key, float] = {}
        # The PodGroups, JobSets and so on, for each system that has them.
        self.groups: defaultdict[str, dict[Key, GroupTerms]] = defaultdict(dict)
        # The weight of each namespace that has a `share`.
        self.shares: dict[Key, float] = {}
        # Changes whenever the plan might.
        self.revision = 0
        # Counts the gangs whose first member filter has let through.
        self.gangs_begun = 0
        # The pods that have a series, and the CronJob of each. Its Job may be deleted as soon as it ends.
        self.repeating: dict[str, str | None] = {}
        self._large_enough: dict[Hashable, Mask] = {}

    def node(self, name: str) -> Node | None:
        return self.fleet.nodes[self.fleet.rows[name]] if name in self.fleet.rows else None

    def pod(self, uid: str) -> Pod | None:
        return self.pending.get(uid) or (self.occupants[uid].pod if uid in self.occupants else None)

    def job_of(self, pod: Pod) -> JobLimits | None:
        return None if pod.job is None else self.jobs.get((pod.namespace, pod.job))

    def wait_state(self, pod: Pod) -> WaitState:
        return self.wait_states.get(pod.uid, NEVER_TRIED)

    def is_ours(self, pod: Pod) -> bool:
        return pod.scheduler == self.settings.scheduler or self.wait_state(pod).came > -math.inf

    def gang_of(self, pod: Pod) -> Gang | None:
        return gang_of(self, pod) if pod.gang else None

    def work_of(self, pod: Pod) -> Workload | None:
        """None for a pod that is left to Kubernetes. Under its own scheduler, most never opted in."""
        opted_in = self.settings.series_for_all or pod.scheduler != DEFAULT_SCHEDULER
        return pod.work or (_bare(pod) if pod.gpus and opted_in else None)

    def is_a_job(self, pod: Pod) -> bool:
        """It ends some day, and firstdone has a say in where it does."""
        return pod.ends or bool(pod.gpus and self.work_of(pod) and not is_server(pod))

    def kind_of(self, pod: Pod, basis: Rung) -> JobKind:
        family = pod.described.family if pod.described else None
        return JobKind(pod.namespace, family or "", pod.gpus * self._gang_size(pod), basis)

    def unplaced(self) -> list[Pod]:
        """The pending pods of every scheduler that have no reservation."""
        return [pod for uid, pod in self.pending.items() if uid not in self.occupants]

    def informed(self, pod: Pod) -> Pod:
        """The pod, with what its claims and the past runs of its series say of it."""
        pod = self.with_gpus(pod)
        return with_past_runs(pod, self.cron_job_of(pod), self.estimator.speeds.series, self.settings)

    def with_gpus(self, pod: Pod) -> Pod:
        if (source := pod.source) is None:
            return pod
        if (ask := ask_of(source, self.devices, self.settings, pod.ask)) != pod.ask:
            previous = replace(pod, ask=ask)
            pod = read_pod(source, now=pod.created, scheduler=self.settings.scheduler, previous=previous)
        return replace(pod, source=None) if pod.node and (ask is None or ask.settled) else pod

    def rules(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        """What is said of a node that lacks the pod's volumes or devices, and the nodes that have them."""
        return chain(self.storage.rules(pod), self.devices.rules(pod))

    def cron_job_of(self, pod: Pod) -> str | None:
        return job.cron_job if (job := self.job_of(pod)) else self.repeating.get(pod.uid)

    def use_speeds(self, table: Table, now: float) -> None:
        self.estimator.speeds.use(table)
        self._kept.forget()
        (lengths := lengths_of(table)).foresee(self.usage.lengths.foreseen)
        self.usage.use_lengths(lengths)
        self.revision += 1
        self._put_again(self.repeating, now)

    def use_series(self, series: Iterable[Series]) -> None:
        self.estimator.speeds.series.use(series)
        self._kept.forget()

    def put_related(
        self, shelf: dict[Key, Any], key: Key, value: object | None, now: float = -math.inf
    ) -> None:
        """Add, change or remove an object that is neither a node nor a pod. `now` is given by a watch."""
        if (old := shelf.get(key)) == value:
            return
        if value is None:
            del shelf[key]
        else:
            shelf[key] = value
        self.revision += 1
        devices = self.devices
        if shelf is self.storage.volumes or shelf is self.storage.classes:
            self.storage.forget()
        elif shelf is devices.slices:
            self._slice_changed(key, old, now)
        elif shelf is devices.classes:
            devices.asks.clear()
            self._put_again(self.claimants.uids, now)
        elif shelf is devices.claims or shelf is devices.templates:
            if shelf is devices.claims:
                devices.claim_changed(key, old)
                self._occupancy.claims.review(key, now)
            self._put_again(self.claimants.naming(key), now)

    def put_node(self, node: Node, now: float) -> None:
        old = self.node(node.name)
        if node.profile and not (old and old.profile is node.profile):
            node = replace(node, profile=condensed(node.profile))
        node = replace(node, devices=tuple(self.devices.gpus_on(node.name).values()))
        if old == node:
            return
        self._large_enough.clear()
        self.usage.offer(self.fleet.put(node), offers(node), ready=node.ready)
        self.devices.node_changed(node.name)
        self.revision += 1
        if old is None or (old.labels, old.taints) != (node.labels, node.taints):
            self._nodes_changed()
        if old is None:
            for each in self._occupancy.on_node(node.name):
                timed = each if each.timing else self._placed(each.pod, each.node, each.since, now)
                self._occupy(each._replace(kind=timed.kind, timing=timed.timing), now)
            self._review_claims(self.devices.claims_on(node.name))

    def remove_node(self, name: str) -> None:
        if name in self.fleet.rows:
            for occupant in self._occupancy.on_node(name):
                self._occupancy.discount(occupant)
            self.usage.offer(self.fleet.rows[name], {})
            self._large_enough.clear()
            self.fleet.remove(name)
            self._review_claims(self.devices.claims_on(name))
            self._nodes_changed()
            self.revision += 1

    def put_pod(self, pod: Pod, now: float) -> None:
        pod, old, placed = self.informed(pod), self.pod(pod.uid), self.occupants.get(pod.uid)
        if old == pod:
            return
        self.revision += 1
        if old:
            self.claimants.remove(old)
            self.members.remove(old)
        self.claimants.add(pod)
        self.members.add(pod)
        if pod.described and pod.described.series:
            self.repeating[pod.uid] = self.cron_job_of(pod)
        outline, is_ours = self.outlines.pop(pod.uid, None), self.is_ours(pod)
        just_bound = self._drop_pending(pod.uid)
        if not pod.node:
            self.pending[pod.uid] = pod
            self.contenders.add(pod)
            return
        self.wait_states.pop(pod.uid, None)
        self.progress.note(pod, now)
        started, was_bound = believed(pod.started, now), placed and not just_bound
        if placed and was_bound:
            # Kubernetes' timestamps drop the fraction of a second that we saw.
            started = placed.started if placed.pod.started == pod.started else started
            same = placed.pod.work == pod.work
            occupant = placed._replace(pod=pod) if same else self._placed(pod, pod.node, placed.since, now)
        else:
            since = now if just_bound else believed(pod.bound, now) or started or min(pod.created, now)
            self._occupancy.remove(pod.uid)
            occupant = self._placed(pod, pod.node, since, now)
        ends_by = latest_end(pod, occupant.since, self.job_of(pod))
        self._occupy(occupant._replace(started=started, ends_by=ends_by), now)
        if pod.gpus and not was_bound:
            self._note_start(self.occupants[pod.uid], outline, is_ours)

    def remove_pod(self, uid: str, now: float = -math.inf) -> None:
        """`now` is given for a pod that has only just ended."""
        if pod := self.pod(uid):
            if pod.node in self.fleet.rows:
                self.usage.note_ending(self.fleet.rows[pod.node], now)
            self._drop_pending(uid)
            for known in (self.repeating, self.wait_states, self.outlines):
                known.pop(uid, None)
            self.claimants.remove(pod)
            self.members.remove(pod)
            self.progress.forget(uid)
            self._occupancy.remove(uid, now)
            self.revision += 1

    def reserve(self, pod: Pod, row: int, now: float) -> None:
        """Count a pending pod as running there, until the watch tells of its binding or it is released."""
        self._occupancy.remove(pod.uid)
        if pod.gang and not any(each.uid in self.occupants for each in self.members.of(pod.gang.key)):
            self.gangs_begun += 1
        self._occupy(self._placed(pod, self.fleet.nodes[row].name, now, now), now)

    def release(self, uid: str) -> None:
        if uid in self.pending and uid in self.occupants:
            self._occupancy.remove(uid)
            self.revision += 1

    def progressed(self, uid: str, now: float) -> None:
        """Time, or its log, may have changed what is expected of the pod."""
        if occupant := self.occupants.get(uid):
            self._occupy(occupant, now)

    def review(self, now: float) -> None:
        """For all such pods. One that says how far it has come also tells the length of its family."""
        foreseen: dict[Group, tuple[float, ...]] = {}
        reviewed: set[str] = set()
        for uid in {*self._occupancy.changing, *self.progress.uids} & self.occupants.keys():
            # One member's review is that of its whole gang.
            gang = self.gang_of(self.occupants[uid].pod)
            if (key := gang.key if gang and gang.size else uid) not in reviewed:
                reviewed.add(key)
                self.progressed(uid, now)
            each = self.occupants[uid]
            if each.progress and each.timing and each.kind.basis is Rung.NONE and 0 < each.seconds < math.inf:
                length = float(f"{each.seconds / each.timing.total:.2g}")
                foreseen[each.kind[:3]] = tuple(sorted((*foreseen.get(each.kind[:3], ()), length)))
        if foreseen != (lengths := self.usage.lengths).foreseen:
            lengths.foresee(foreseen)
            self.usage.use_lengths(lengths)

    def estimated(self, pod: Pod) -> Estimated:
        work, basis = self._asked(pod)
        if not work.reuse_server:
            return self._kept.of(work, basis)
        servers = {self.fleet.rows[e.node]: e.pod.work for e in self.servers_for(work) if e.pod.work}
        estimates = self.estimator.estimate(work, servers=servers)
        return Estimated(estimates, Rung.LEARNED, np.ones(len(self.fleet)), self.settings.tie)

    def estimate(self, pod: Pod, now: float) -> Estimates:
        """As users see it. With no terms, it only compares the nodes."""
        found, loaders = self.estimated(pod), self.usage.loaders(now)
        if loaders is not None and pod.gpus:
            # Where the pod must wait for a GPU, today's loading will be over.
            loaders = loaders * self.usage.has_room(pod.gpu_resource, pod.gpus)
        return found.shown(self.usage.lengths.of(self.kind_of(pod, found.basis)), loaders)

    def length_of(self, pod: Pod) -> Length:
        return self.usage.lengths.of(self.kind_of(pod, self.estimated(pod).basis))

    def past_job(self, pod: Pod, *, seconds: float, ended: float, succeeded: bool) -> PastJob | None:
        """What a bound pod teaches of lengths. None if it had no GPU, or its node is gone."""
        if not pod.gpus or (row := self.fleet.rows.get(pod.node)) is None:
            return None
        found, at = self._kept.at(*self._asked(pod), row)
        timing, kind = timing_on(found, at, 0), self.kind_of(pod, found.basis)
        declared = timing.total - timing.pull if kind.basis is Rung.DECLARED and timing.trusted else None
        return PastJob(
            kind, seconds, float(found.pace[at]), ended, declared, succeeded and not is_server(pod)
        )

    def large_enough(self, pod: Pod) -> Mask:
        """The nodes that offer all that it asks for. Do not write to the result."""
        if (requests := tuple(pod.requests.items())) not in self._large_enough:
            if len(self._large_enough) >= CACHED:
                self._large_enough.clear()
            enough = [self.usage.offered(resource) >= amount for resource, amount in requests]
            self._large_enough[requests] = np.logical_and.reduce([self.fleet.present, *enough])
        return self._large_enough[requests]

    def servers_for(self, work: Workload) -> list[Occupant]:
        """The Ready servers that a pod with `reuse-server` could call."""
        servers = self._occupancy.servers
        return (
            list(servers.get(known_as(work.model or "", servers), {}).values()) if work.reuse_server else []
        )

    @property
    def typical_run(self) -> float | None:
        """The median of the latest jobs' real times."""
        return statistics.median(recent) if (recent := self.estimator.speeds.recent) else None

    @property
    def fit_revision(self) -> int:
        """Changes whenever a pod might fit where it did not."""
        return self.fleet.revision + self._occupancy.servers_added

    def is_repelled(self, pod: Pod) -> bool:
        """Whether some running pod's anti-affinity may apply to this one."""
        return self._occupancy.repelling.selects(pod.scheduling.labels)

    def _put_again(self, uids: Iterable[str], now: float) -> None:
        for pod in filter(None, map(self.pod, list(uids))):
            self.put_pod(pod, now)

    def _slice_changed(self, key: Key, old: Slice | None, now: float) -> None:
        models, claims = set(self.devices.models), self.devices.claims_on(old.node) if old else set()
        for name in self.devices.slice_changed(key, old):
            if node := self.node(name):
                self.put_node(node, now)
            self._review_claims(claims | self.devices.claims_on(name))
        if models != self.devices.models.keys():
            self._put_again(self.claimants.uids, now)

    def _review_claims(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._occupancy.claims.review(key)

    def _nodes_changed(self) -> None:
        self.eligibility.forget()
        self.storage.forget()

    def _drop_pending(self, uid: str) -> bool:
        if pod := self.pending.pop(uid, None):
            self.contenders.remove(pod)
        return pod is not None

    def _gang_size(self, pod: Pod) -> int:
        return (gang.size or 1) if (gang := self.gang_of(pod)) else 1

    def _asked(self, pod: Pod) -> tuple[Workload, Rung | None]:
        """What `KeptEstimates` is asked for. A server is only ranked, so nothing corrects its estimate."""
        work = self.storage.located(pod.work or _bare(pod))
        if (members := self._gang_size(pod)) > 1:
            work = replace(work, gang_pods=members)
        return work, None if pod.ends else Rung.NONE if pod.gpus and not is_server(pod) else Rung.LEARNED

    def _placed(self, pod: Pod, node: str, since: float, now: float) -> Occupant:
        if (row := self.fleet.rows.get(node)) is None or not (pod.work or pod.gpus):
            return Occupant(pod, node, since, JobKind(pod.namespace, basis=Rung.LEARNED), None)
        found, at = self._kept.at(*self._asked(pod), row)
        loaders = self.usage.loaders(now) if found.loaded is not None and since == now else None
        timing = timing_on(found, at, 0 if loaders is None else loaders[row])
        return Occupant(pod, node, since, self.kind_of(pod, found.basis), timing)

    def _occupy(self, occupant: Occupant, now: float) -> None:
        everyone, gang = [occupant], self.gang_of(occupant.pod)
        if gang and gang.size:
            uids = (each.uid for each in self.members.of(gang.key) if each.uid != occupant.pod.uid)
            everyone += filter(None, map(self.occupants.get, uids))
        everyone = [each.reviewed(self.progress.expected(each.pod.uid, now), now) for each in everyone]
        if gang and gang.size:
            is_whole = len(everyone) >= gang.size or len(everyone) >= len(self.members.of(gang.key))
            everyone = together(everyone, whole=is_whole)
        for each in everyone:
            if each != self.occupants.get(each.pod.uid) or each.pod.uid not in self.usage.running:
                self._occupancy.put(each)
                self.revision += 1

    def _note_start(self, occupant: Occupant, outline: Outline | None, is_ours: bool) -> None:
        pod, length = occupant.pod, self.usage.lengths.of(occupant.kind)
        if not is_ours:
            self.foreign[pod.gpu_resource] = min(
                self.foreign.get(pod.gpu_resource, pod.priority), pod.priority
            )
        if (row := self.fleet.rows.get(pod.node)) is not None:
            seconds = math.inf if length.rung is Rung.NONE else occupant.seconds * length.factor
            need = pod.gpu_resource, pod.gpus, outline.reach if outline else None
            self.starts.add(Start(occupant.since, row, pod.created, seconds, pod.namespace, *need))


def _bare(pod: Pod) -> Workload:
    """All that matters of a job that says nothing, so that all such jobs share one estimate."""
    if (work := pod.described) and (work.model or work.precision):
        return replace(work, series=None, family=None, images=(), namespace="", weights_claim=None)
    selection = pod.ask.selection if pod.ask else None
    return Workload(
        gpus=pod.gpus, gpu_resource=pod.gpu_resource, selection=selection, annotated=False, bare=True
    )
