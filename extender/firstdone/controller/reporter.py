"""Tells users what happened: an estimate and an Event for each placed pod, and warnings of annotations."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.pending import why_unplanned
from firstdone.cluster.writer import Write, annotate, node_warning, pod_event
from firstdone.controller.account import describe, describe_length, make_record
from firstdone.controller.forecast_writer import first_forecast
from firstdone.controller.history_writer import HistoryWriter
from firstdone.controller.metrics import Metrics
from firstdone.controller.queue import Queue
from firstdone.estimate.arrays import Mask
from firstdone.estimate.learned.lengths import Rung
from firstdone.forecast.notice import When, when
from firstdone.forecast.ranges import run_margin, run_sigma
from firstdone.formats.record import Record
from firstdone.kube import keys
from firstdone.kube.moments import timestamp
from firstdone.kube.objects import PodObject
from firstdone.kube.units import some_of
from firstdone.scheduler.reasons import Reason
from firstdone.scheduler.settings import Mode
from firstdone.workload.node import Node
from firstdone.workload.pod import RESTARTS_FOR_EVER, Pod, pod_uid

log = logging.getLogger(__name__)

_HELD = keys.HELD_SINCE, ""


class Reporter:
    """The mirror's observer: tells the queue of each change, and users of each placement."""

    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        metrics: Metrics,
        *,
        clock: Callable[[], float],
        write: Callable[[Write], bool],
        learn: Callable[[PodObject], None],
        learn_gone: Callable[[str], None] = lambda uid: None,
        history_writer: HistoryWriter | None = None,
    ) -> None:
        """`write` returns false when this replica is not the one that writes."""
        self._cache, self._metrics, self._clock = cache, metrics, clock
        self._queue, self._write, self._learn, self._learn_gone = queue, write, learn, learn_gone
        self._history_writer = history_writer
        self._said: dict[str, set[tuple[str, str]]] = {}

    def node_changed(self, node: Node, old: Node | None) -> None:
        for warning in node.warnings:
            if old is None or warning not in old.warnings:
                log.warning("node %s: %s", node.name, warning)
                self._write(node_warning(node.name, reason="BadAnnotation", message=warning, now=self._now))

    def node_gone(self, name: str) -> None:
        with suppress(KeyError):
            self._metrics.placements.remove(name)

    def pod_pending(self, pod: Pod) -> None:
        self._queue.confirm(pod, self._now)
        if self._cache.is_ours(pod):
            self._warn(pod)
            self._mark_if_held(pod)
            self._tell_if_unplanned(pod)

    def pod_bound(self, pod: Pod) -> None:
        cache, pending = self._cache, self._cache.pending[pod.uid]
        if cache.is_ours(pending):
            self._warn(pending)
        self._said.pop(pod.uid, None)
        entry = self._queue.forget(pod.uid)
        if entry is None or entry.offered is None or pod.node not in cache.fleet.rows:
            return
        held = self._now - entry.waited.first_held if entry.waited.first_held else 0.0
        unplanned = why_unplanned(cache, entry.tried or pending, entry.waited.came)
        if message := self._account(pod, entry.offered, held, unplanned):
            self._write(pod_event(pod, reason="Estimated", message=message, now=self._now))
        if self._history_writer and (end := self._expected_end(pod)):
            now = self._now
            self._history_writer.pod_forecast(pod.uid, first_forecast(now, When(now, now, now), end))
        self._metrics.placements.labels(pod.node).inc()
        if unplanned:
            self._metrics.unplanned_placements.labels(unplanned.cause).inc()
        if held:
            self._metrics.holds.observe(held)

    def _expected_end(self, pod: Pod) -> When | None:
        """For a pod that is bound before any forecast has had it."""
        cache, row = self._cache, self._cache.fleet.rows[pod.node]
        found, lengths = cache.estimated(pod), cache.usage.lengths
        length = lengths.of(kind := cache.kind_of(pod, found.basis))
        uncertainty = float(found.estimates.uncertainty[row]) if found.basis is not Rung.NONE else 0.0
        if not cache.is_a_job(pod) or length.rung is Rung.NONE or uncertainty == math.inf:
            return None
        seconds, sigma = float(found.seconds[row]) * length.factor, run_sigma(lengths, kind, uncertainty)
        return when(self._now, seconds, run_margin(seconds, sigma).around(seconds))

    def _gang_note(self, pod: Pod) -> str | None:
        cache = self._cache
        if not (gang := cache.gang_of(pod)) or not gang.size:
            return None
        placed = filter(None, (cache.occupants.get(each.uid) for each in cache.members.of(gang.key)))
        nodes = sorted({pod.node, *(each.node for each in placed)})
        return f"its gang {gang.name}, of {gang.size}, is so far on {some_of(nodes)}"

    def _account(self, pod: Pod, was_offered: Mask, held: float, unplanned: Reason | None) -> str | None:
        """Writes the pod's estimate, if it has one, and returns the words for its Event."""
        cache, fleet, estimates = self._cache, self._cache.fleet, self._cache.estimate(pod, self._now)
        mode, gang = cache.settings.mode, self._gang_note(pod)
        cause = unplanned.cause.value if unplanned else None
        if not estimates.terms:
            if self._history_writer:
                # The report must know who chose its node, although there is no estimate to write.
                none = Record(version=0, node=pod.node, mode=mode, total_s=0, low_s=0, high_s=0, terms={})
                self._history_writer.pod_placed(pod.uid, replace(none, held_s=held, unplanned=cause))
            if not cache.is_a_job(pod) or mode is Mode.SHADOW:
                return None
            choice = "a GPU that keeps up with its gang" if gang else "the fastest free GPU that suits it"
            why = unplanned.text if unplanned else "its length is unknown"
            return "; ".join(filter(None, [f"it took {choice}, on {pod.node}", why, gang]))
        offered = np.zeros(len(fleet), np.bool_)
        offered[: len(was_offered)] = was_offered
        row = fleet.rows[pod.node]
        record = make_record(
            estimates, fleet.nodes, row=row, offered=offered & fleet.present, mode=mode, held=held
        )
        record = replace(record, unplanned=cause)
        self._write(annotate("estimate", pod, keys.ESTIMATE, msgspec.json.encode(record).decode()))
        if self._history_writer:
            self._history_writer.pod_placed(pod.uid, record)
        notes = describe_length(cache.length_of(pod)), gang, *estimates.work.assumptions
        return "; ".join(filter(None, [describe(record, ends=pod.ends, unplanned=unplanned), *notes]))

    def pod_finished(self, pod: PodObject) -> None:
        self._learn(pod)
        if self._history_writer:
            self._history_writer.pod_finished(pod)
        self._forget(pod_uid(pod))

    def pod_gone(self, uid: str) -> None:
        self._learn_gone(uid)
        if self._history_writer:
            self._history_writer.pod_gone(uid)
        self._forget(uid)
        self._metrics.decisions.forget(uid)

    @property
    def _now(self) -> float:
        return self._clock()

    def _forget(self, uid: str) -> None:
        self._queue.forget(uid)
        self._said.pop(uid, None)

    def _warn(self, pod: Pod) -> None:
        messages = [("UnknownAnnotation", warning) for warning in pod.scheduling.warnings]
        if error := pod.scheduling.error:
            messages.append(("BadAnnotation", f"{error}. The pod is scheduled as if it had no annotations."))
        if pod.scheduling.restarts_by_mistake:
            messages.append(("NeverEnds", RESTARTS_FOR_EVER))
        for reason, message in messages:
            if self._say_once(pod, reason, message, warning=True):
                self._metrics.bad_annotations.inc()

    def _mark_if_held(self, pod: Pod) -> None:
        """Its status forgets the hold once the GPU is taken, which is when a restarted extender must know."""
        first = self._cache.wait_state(pod).first_held
        if not (first and pod.scheduling.may_preempt and pod.priority > self._cache.usage.lowest_priority):
            return
        said = self._said.setdefault(pod.uid, set())
        if _HELD not in said and self._write(annotate("wake", pod, keys.HELD_SINCE, timestamp(first))):
            said.add(_HELD)

    def _tell_if_unplanned(self, pod: Pod) -> None:
        """Only of a pod that has to wait. One that is bound at once hears it with its estimate."""
        reason = why_unplanned(self._cache, pod, self._now) if pod.ends and pod.scheduling.refused else None
        if reason and reason.is_news:
            self._say_once(pod, "Unplanned", f"not planned: {reason.text}")

    def _say_once(self, pod: Pod, reason: str, message: str, *, warning: bool = False) -> bool:
        if (reason, message) in self._said.get(pod.uid, ()):
            return False
        if written := self._write(
            pod_event(pod, reason=reason, message=message, warning=warning, now=self._now)
        ):
            self._said.setdefault(pod.uid, set()).add((reason, message))
        return written
