"""Tells users what happened: an estimate and an Event for each placed pod, and warnings of annotations."""

import logging
from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.holds import why_unplanned
from firstdone.cluster.writer import Write, annotate, node_warning, pod_event
from firstdone.controller.account import describe, make_record
from firstdone.controller.history_writer import HistoryWriter
from firstdone.controller.metrics import Metrics
from firstdone.controller.queue import Queue
from firstdone.formats.record import Record
from firstdone.kube import keys
from firstdone.kube.objects import PodObject
from firstdone.workload.node import Node
from firstdone.workload.pod import RESTARTS_FOR_EVER, Pod, pod_uid

log = logging.getLogger(__name__)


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
        history_writer: HistoryWriter | None = None,
    ) -> None:
        """`write` returns false when this replica is not the one that writes."""
        self._cache, self._metrics, self._clock = cache, metrics, clock
        self._queue, self._write, self._learn = queue, write, learn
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
            self._tell_if_unplanned(pod)

    def pod_bound(self, pod: Pod) -> Record | None:
        pending = self._cache.pending[pod.uid]
        if self._cache.is_ours(pending):
            self._warn(pending)
        self._said.pop(pod.uid, None)
        ticket, fleet = self._queue.forget(pod.uid), self._cache.fleet
        if ticket is None or ticket.offered is None or pod.work is None or pod.node not in fleet.rows:
            return None
        offered = np.zeros(len(fleet), np.bool_)
        offered[: len(ticket.offered)] = ticket.offered
        held = self._now - ticket.history.first_held if ticket.history.first_held else 0.0
        estimates = self._queue.attempts.estimates_used(pod.uid) or self._cache.estimate(pod.work, self._now)
        row = fleet.rows[pod.node]
        record = make_record(
            estimates,
            fleet.nodes,
            row=row,
            offered=offered & fleet.present,
            mode=self._cache.settings.mode,
            held=held,
        )
        if unplanned := why_unplanned(self._cache, ticket.tried or pending, ticket.history.came):
            record = msgspec.structs.replace(record, unplanned=unplanned.cause.value)
        self._write(annotate("estimate", pod, keys.ESTIMATE, msgspec.json.encode(record).decode()))
        message = describe(record, ends=pod.ends, unplanned=unplanned)
        self._write(pod_event(pod, reason="Estimated", message=message, now=self._now))
        self._metrics.placements.labels(pod.node).inc()
        if unplanned:
            self._metrics.unplanned_placements.labels(unplanned.cause).inc()
        if held:
            self._metrics.holds.observe(held)
        if pod.ends and ticket.baseline is not None and not estimates.unknown[row]:
            self._metrics.chosen_seconds.inc(max(held, 0) + record.total_s)
            self._metrics.baseline_seconds.inc(ticket.baseline)
        return record

    def pod_finished(self, pod: PodObject) -> None:
        self._learn(pod)
        if self._history_writer:
            self._history_writer.pod_finished(pod)
        self._forget(pod_uid(pod))

    def pod_gone(self, uid: str) -> None:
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
