"""The cluster at one moment: nodes, running pods with their expected ends, and pending pods.

Each change is applied in place, at a cost that does not grow with the cluster.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from firstdone.cache.books import Books
from firstdone.cache.contenders import Contenders
from firstdone.cache.dra.asks import ask_of
from firstdone.cache.dra.claimants import Claimants
from firstdone.cache.dra.inventory import DeviceInventory
from firstdone.cache.eligibility import CACHED, Eligibility
from firstdone.cache.gangs import Members
from firstdone.cache.health import NodeHealth
from firstdone.cache.ledger import Runs
from firstdone.cache.occupant import JobLimits, Occupant, believed, latest_end
from firstdone.cache.repeats import with_past_runs
from firstdone.cache.timing import Timing, estimated_timing, recorded_timing
from firstdone.cache.volumes import Key, Storage
from firstdone.cache.wait_state import NO_HISTORY, WaitState
from firstdone.estimate.arrays import Mask
from firstdone.estimate.estimator import Estimator
from firstdone.estimate.hardware.cards import condensed
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.estimate.learned.lengths import Lengths
from firstdone.estimate.seconds import ALL_ROWS, Rows
from firstdone.estimate.totals import Estimates
from firstdone.formats.record import Record
from firstdone.formats.speeds import Table
from firstdone.models.names import known_as
from firstdone.scheduler.scale import time_scale
from firstdone.scheduler.settings import Settings
from firstdone.scheduler.supply import Supply
from firstdone.workload.dra.devices import Slice
from firstdone.workload.node import Node, offers
from firstdone.workload.pod import Pod, read_asking
from firstdone.workload.workload import Workload


class Cache:
    """Everything that placement reads. A watch, a file or a test fills it."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings()
        self.fleet = Fleet()
        self.estimator = Estimator(self.fleet, tie=settings.tie, default_tokens=settings.default_tokens)
        self.eligibility = Eligibility(self.fleet)
        self.storage = Storage(self.fleet, self.eligibility)
        self.devices, self.claimants = DeviceInventory(self.fleet, settings), Claimants()
        # Both by uid. A pending pod that is also an occupant has a reservation.
        self.pending: dict[str, Pod] = {}
        self.occupants: dict[str, Occupant] = {}
        self._books = Books(self.fleet, self.storage, self.devices, settings, self.occupants)
        self.ledger = self._books.ledger
        self.contenders = Contenders()
        self.members, self.health = Members(), NodeHealth()
        self.histories: dict[str, WaitState] = {}
        self.jobs: dict[Key, JobLimits] = {}
        # The seconds between each CronJob's runs.
        self.periods: dict[Key, float] = {}
        # How many pods each PodGroup needs at once, for each system that has them.
        self.group_sizes: defaultdict[str, dict[Key, int]] = defaultdict(dict)
        # The weight of each namespace that has a `share`.
        self.shares: dict[Key, float] = {}
        self.lengths = Lengths()
        # Changes whenever the plan might.
        self.revision = 0
        # How long jobs run here, as of the last `rescale`. None until one has been seen.
        self.scale: float | None = None
        self._on_node: dict[str, set[str]] = {}
        # The pods that have a series, and the CronJob of each. Its Job may be deleted as soon as it ends.
        self.repeating: dict[str, str | None] = {}
        self._remembered: tuple[int, dict[Hashable, Mask]] = -1, {}

    def node(self, name: str) -> Node | None:
        return self.fleet.nodes[self.fleet.rows[name]] if name in self.fleet.rows else None

    def pod(self, uid: str) -> Pod | None:
        return self.pending.get(uid) or (self.occupants[uid].pod if uid in self.occupants else None)

    def job_of(self, pod: Pod) -> JobLimits | None:
        return None if pod.job is None else self.jobs.get((pod.namespace, pod.job))

    def history(self, pod: Pod) -> WaitState:
        return self.histories.get(pod.uid, NO_HISTORY)

    def is_ours(self, pod: Pod) -> bool:
        return pod.scheduler == self.settings.scheduler or self.history(pod).came > -math.inf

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
            pod = read_asking(source, ask, now=pod.created, scheduler=self.settings.scheduler, previous=pod)
        return replace(pod, source=None) if pod.node and (ask is None or ask.settled) else pod

    def rules(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        """What is said of a node that lacks the pod's volumes or devices, and the nodes that have them."""
        return chain(self.storage.rules(pod), self.devices.rules(pod))

    def cron_job_of(self, pod: Pod) -> str | None:
        return job.cron_job if (job := self.job_of(pod)) else self.repeating.get(pod.uid)

    def use_speeds(self, table: Table, now: float) -> None:
        self.estimator.speeds.use(table)
        self.revision += 1
        self._put_again(self.repeating, now)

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
                self._books.claims.review(key, now)
            self._put_again(self.claimants.naming(key), now)

    def put_node(self, node: Node, now: float) -> None:
        old = self.node(node.name)
        if node.profile and not (old and old.profile is node.profile):
            node = replace(node, profile=condensed(node.profile))
        node = replace(node, devices=tuple(self.devices.gpus_on(node.name).values()))
        if old == node:
            return
        self.ledger.offer(self.fleet.put(node), offers(node), ready=node.ready)
        self.devices.node_changed(node.name)
        self.revision += 1
        if old is None or (old.labels, old.taints) != (node.labels, node.taints):
            self._nodes_changed()
        if old is None:
            for uid in self._on_node.get(node.name, ()):
                occupant = self.occupants[uid]
                self.occupants[uid] = occupant._replace(timing=occupant.timing or self._timing(occupant.pod))
                self._books.enter(self.occupants[uid], now)
            self._review_claims(self.devices.claims_on(node.name))

    def remove_node(self, name: str) -> None:
        if name in self.fleet.rows:
            for uid in self._on_node.get(name, ()):
                self._books.strike(self.occupants[uid])
            self.ledger.offer(self.fleet.rows[name], {})
            self.fleet.remove(name)
            self._review_claims(self.devices.claims_on(name))
            self._nodes_changed()
            self.revision += 1

    def put_pod(self, pod: Pod, now: float, record: Record | None = None) -> None:
        """`record` is the estimate with which the pod was placed, if there is one."""
        pod, old, placed = self.informed(pod), self.pod(pod.uid), self.occupants.get(pod.uid)
        if old == pod and record is None:
            return
        self.revision += 1
        if old:
            self.claimants.remove(old)
            self.members.remove(old)
        self.claimants.add(pod)
        self.members.add(pod)
        if pod.described and pod.described.series:
            self.repeating[pod.uid] = self.cron_job_of(pod)
        just_bound = self._drop_pending(pod.uid)
        if not pod.node:
            self.pending[pod.uid] = pod
            self.contenders.add(pod)
            return
        self.histories.pop(pod.uid, None)
        self._vacate(pod.uid)
        started = believed(pod.started, now)
        if placed and not just_bound:
            # Kubernetes' timestamps drop the fraction of a second that we saw.
            since, timing = placed.since, placed.timing if placed.pod.work == pod.work else None
            started = placed.started if placed.pod.started == pod.started else started
        else:
            since, timing = (
                now if just_bound else believed(pod.bound, now) or started or min(pod.created, now),
                None,
            )
        ends_by = latest_end(pod, since, self.job_of(pod))
        if record and record.node == pod.node:
            timing = recorded_timing(record)
        self._occupy(Occupant(pod, pod.node, since, timing or self._timing(pod), started, ends_by), now)

    def remove_pod(self, uid: str, now: float = -math.inf) -> None:
        """`now` is given for a pod that has only just ended."""
        if pod := self.pod(uid):
            if pod.node in self.fleet.rows:
                self.ledger.note_ending(self.fleet.rows[pod.node], now)
            self._drop_pending(uid)
            self.repeating.pop(uid, None)
            self.histories.pop(uid, None)
            self.claimants.remove(pod)
            self.members.remove(pod)
            self._vacate(uid, now)

    def reserve(self, pod: Pod, row: int, timing: Timing | None, now: float) -> None:
        """Count a pending pod as running there, until the watch tells of its binding or it is released."""
        self._vacate(pod.uid)
        self._occupy(Occupant(pod, self.fleet.nodes[row].name, now, timing), now)

    def release(self, uid: str) -> None:
        if uid in self.pending:
            self._vacate(uid)

    def estimate(self, work: Workload, now: float, rows: Rows = ALL_ROWS) -> Estimates:
        loading = self._books.loads.counts(len(self.fleet), now)
        if loading is not None and work.gpus:
            # Where the pod must wait for a GPU, today's loading will be over.
            loading = loading * self.ledger.has_room(work.gpu_resource, work.gpus)
        servers = {
            self.fleet.rows[each.node]: each.pod.work for each in self.servers_for(work) if each.pod.work
        }
        return self.estimator.estimate(
            self.storage.located(work), rows=rows, loading=loading, servers=servers
        )

    def servers_for(self, work: Workload) -> list[Occupant]:
        """The Ready servers that a pod with `reuse-server` could call."""
        servers = self._books.servers
        return (
            list(servers.get(known_as(work.model or "", servers), {}).values()) if work.reuse_server else []
        )

    def supply(self, resource: str, now: float) -> Supply:
        return (self._books.runs.get(resource) or Runs()).supply(self.ledger.free(resource), now)

    def rescale(self) -> None:
        """Its cost grows with the running pods, so no request calls it."""
        self.scale = time_scale(self.estimator.speeds.recent, self._books.run_times.values())

    @property
    def fit_revision(self) -> int:
        """Changes whenever a pod might fit where it did not."""
        return self.fleet.revision + self._books.servers_added

    def remembered(self, key: Hashable, find: Callable[[], Mask]) -> Mask:
        """For what many pending pods ask alike, until anything changes. Do not write to it."""
        if self._remembered[0] != self.revision or len(self._remembered[1]) >= CACHED:
            self._remembered = self.revision, {}
        if key not in (masks := self._remembered[1]):
            masks[key] = find()
        return masks[key]

    def is_repelled(self, pod: Pod) -> bool:
        """Whether some running pod's anti-affinity may apply to this one."""
        return self._books.repelling.selects(pod.scheduling.labels)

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
            self._books.claims.review(key)

    def _nodes_changed(self) -> None:
        self.eligibility.forget()
        self.storage.forget()

    def _drop_pending(self, uid: str) -> bool:
        if pod := self.pending.pop(uid, None):
            self.contenders.remove(pod)
        return pod is not None

    def _timing(self, pod: Pod) -> Timing | None:
        if pod.work is None or pod.node not in self.fleet.rows:
            return None
        return estimated_timing(
            self.estimator.estimate(
                self.storage.located(pod.work), rows=np.array([self.fleet.rows[pod.node]])
            ),
            0,
        )

    def _occupy(self, occupant: Occupant, now: float) -> None:
        self.occupants[occupant.pod.uid] = occupant
        self._on_node.setdefault(occupant.node, set()).add(occupant.pod.uid)
        self.revision += 1
        if occupant.node in self.fleet.rows:
            self._books.enter(occupant, now)

    def _vacate(self, uid: str, now: float = -math.inf) -> None:
        self.revision += 1
        if occupant := self.occupants.pop(uid, None):
            self._on_node[occupant.node].remove(uid)
            if not self._on_node[occupant.node]:
                del self._on_node[occupant.node]
            if occupant.node in self.fleet.rows:
                self._books.strike(occupant, now)
