"""The DaemonSet's loop: look, measure what is due and free, and write what changed."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from firstdone.formats.inventory import Inventory, read_inventory
from firstdone.formats.profile import Outcome, read_profile
from firstdone.formats.versions import UnreadableError
from firstdone.kube import keys
from firstdone.kube.client import Api
from firstdone_probe import publication, updates
from firstdone_probe.cluster import OwnNode
from firstdone_probe.messages import Survey
from firstdone_probe.models import walk
from firstdone_probe.prober import Prober
from firstdone_probe.schedule import GpuAccess, Schedule, reason_to_wait

log = logging.getLogger(__name__)

# How often to look at the devices and the models when nothing prompts it.
LOOK_S = 60
# How long the first measurement waits for the node, which may name another models folder.
FIRST_CONTACT_S = 5
# A pause after each write lets its own echo arrive, and bounds a fight with another writer.
WRITE_PAUSE_S = 1
FAILED_WRITE_PAUSE_S = 10
# Every wait of the loop that measures has a deadline well under this.
STALLED_S = 900


class Daemon:
    """Three threads, so that a hung volume or API server delays nothing else: devices, models and writes."""

    def __init__(
        self, api: Api, node_name: str, prober: Prober, *, models_dir: Path | None, scratch_dir: Path | None
    ):
        self._prober, self._models_dir, self._scratch_dir = prober, models_dir, scratch_dir
        self.node_name = node_name
        self._schedule = Schedule()
        self.profile = updates.EMPTY
        self.inventory: Inventory | None = None
        # Those that belong to no one device: `devices` and `models`.
        self.collectors: dict[str, Outcome] = {}
        self._restored = False
        # The operator's last `remeasure` value, and the models folder.
        self._orders: tuple[str | None, Path | None] = (None, models_dir)
        self._holders: Mapping[str, int] = {}
        self._surveyed_at = float("-inf")
        self._gpu_access = GpuAccess()
        self._moved_at = time.monotonic()
        self.node_writes = self.node_write_failures = 0
        self._wake_devices, self._wake_models, self._wake_writer = (threading.Event() for _ in range(3))
        self.node = OwnNode(api, node_name, changed=self._cluster_changed)

    @property
    def fault(self) -> str | None:
        """What only a new container can fix."""
        is_stalled = time.monotonic() > self._moved_at + STALLED_S
        return "measuring has hung; only a restart helps" if is_stalled else self._gpu_access.fault

    def run(self) -> None:
        give_up = time.monotonic() + FIRST_CONTACT_S
        while not self.node.connected and self._wake_devices.wait(give_up - time.monotonic()):
            self._wake_devices.clear()
        if self.node.connected and self.node.annotations is None:
            log.warning("there is no node named %r yet; is --node-name right?", self.node_name)
        threading.Thread(target=self._keep_listing_models, daemon=True).start()
        threading.Thread(target=self._keep_writing, daemon=True).start()
        while True:
            self._wake_devices.clear()
            self._moved_at = time.monotonic()
            try:
                self._look_and_measure()
            except Exception:
                log.exception("this round failed, and the next will try again")
            self._wake_devices.wait(LOOK_S)

    def _cluster_changed(self) -> None:
        self._wake_devices.set()
        self._wake_writer.set()

    def _look_and_measure(self) -> None:
        prompted = self._follow_cluster()
        if not prompted and time.monotonic() < self._surveyed_at + LOOK_S:
            return
        survey = self._survey()
        holders, now = self.node.gpu_holders, self._prober.clock()
        waits = {device.id: reason_to_wait(device, survey, holders) for device in survey.devices}
        due = [device for device in survey.devices if self._schedule.is_due(device, now)]
        for device in self.profile.devices:
            if device.id in {each.id for each in due} and waits[device.id] != device.skipped:
                self.profile = updates.with_skip(self.profile, [device.id], waits[device.id])
                if waits[device.id]:
                    log.info("not measuring %s for now: %s", device.label, waits[device.id])
        self._wake_writer.set()
        ready = [device for device in due if not waits[device.id]]

        def stop_reason() -> str | None:
            self._moved_at = time.monotonic()
            arrived = (self.node.gpu_holders or {}).keys() - (holders or self._holders).keys()
            return "a pod that asks for a GPU arrived" if arrived else None

        free = [device for device, reason in waits.items() if reason is None]
        folder = self._scratch_dir or self._folder()
        for profile in self._prober.measure(
            self.profile, ready, folder=folder, free=free, stop_reason=stop_reason
        ):
            self.profile = profile
        for device in self.profile.devices:
            if device.id in {each.id for each in ready}:
                self._schedule.record(device, self._prober.clock())
        self._wake_writer.set()

    def _follow_cluster(self) -> bool:
        """Takes in what changed on the node and among its pods. True if that may allow a measurement."""
        prompted = False
        if (annotations := self.node.annotations) is not None:
            if not self._restored:
                self._restore(annotations)
                prompted = True
            orders = (annotations.get(keys.REMEASURE), self._folder())
            if orders != self._orders:
                log.info("asked to measure again, with models in %s", orders[1] or "the usual places")
                self._schedule.request_all()
                self._wake_models.set()
                self._orders, prompted = orders, True
        if (holders := self.node.gpu_holders) is not None:
            if self._holders.keys() - holders.keys():
                self._schedule.notice_departure(self.profile.devices)
                prompted = True
            self._holders = holders
        return prompted

    def _restore(self, annotations: Mapping[str, str]) -> None:
        try:
            if keys.PROFILE in annotations:
                self.profile = updates.over_stored(self.profile, read_profile(annotations[keys.PROFILE]))
        except UnreadableError as error:
            log.warning("replacing the profile on the node: %s", error)
        self._restored = True

    def _survey(self) -> Survey:
        start = time.monotonic()
        survey = self._prober.survey()
        self._surveyed_at = time.monotonic()
        self._note("devices", "; ".join(survey.problems), self._surveyed_at - start)
        self._gpu_access.notice(survey)
        if self._gpu_access.fault:
            log.error("failing the health check: %s", self._gpu_access.fault)
        self.profile = updates.with_survey(self.profile, survey)
        self._schedule.notice(survey)
        return survey

    def _folder(self) -> Path | None:
        if (annotations := self.node.annotations) is None:
            return self._orders[1]
        named = annotations.get(keys.MODELS_DIR, "").strip()
        return (self._models_dir or Path("/")) / named if named else self._models_dir

    def _note(self, collector: str, error: str, duration_s: float) -> None:
        last = self.collectors.get(collector)
        if error and (last is None or last.error != error):
            log.warning("could not list all %s: %s", collector, error)
        measured_at = (last.measured_at if last else None) if error else int(self._prober.clock())
        self.collectors[collector] = Outcome(
            duration_s=duration_s, error=error or None, measured_at=measured_at
        )

    def _keep_listing_models(self) -> None:
        while True:
            self._wake_models.clear()
            start, problem = time.monotonic(), ""
            try:
                self.inventory = walk.collect(self._folder())
            except Exception as error:
                problem = str(error)
                self.inventory = self.inventory and replace(self.inventory, complete=False)
            self._note("models", problem, time.monotonic() - start)
            self._wake_writer.set()
            self._wake_models.wait(LOOK_S)

    def _keep_writing(self) -> None:
        while self._wake_writer.wait():
            self._wake_writer.clear()
            if changes := self._changes():
                try:
                    self.node.annotate(changes)
                except Exception as error:
                    log.warning("could not annotate the node, and will try again: %s", error)
                    self.node_write_failures += 1
                    self._wake_writer.set()
                    time.sleep(FAILED_WRITE_PAUSE_S)
                else:
                    self.node_writes += 1
                    time.sleep(WRITE_PAUSE_S)

    def _changes(self) -> dict[str, str]:
        standing, inventory = self.node.annotations, self.inventory
        # Until the figures that stand on the node have been taken over, a write would lose them.
        if standing is None or not self._restored:
            return {}
        with suppress(UnreadableError):
            if inventory and not walk.differs(inventory, read_inventory(standing.get(keys.MODELS, ""))):
                inventory = None
        wanted = publication.annotations(self.profile, inventory)
        if keys.SUMMARY in wanted and (listing := self.collectors.get("models")) and listing.error:
            wanted[keys.SUMMARY] += f"; could not list the models: {listing.error}"
        return {key: value for key, value in wanted.items() if standing.get(key) != value}
