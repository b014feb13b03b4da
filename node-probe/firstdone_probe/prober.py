"""A round of measurements: one child for each device, then one for the GPUs together."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from firstdone.formats.profile import Device, Profile
from firstdone_probe.collectors import needing
from firstdone_probe.host import ROOT
from firstdone_probe.host.limits import read_memory
from firstdone_probe.messages import Collected, MeasureTask, Survey, SurveyTask
from firstdone_probe.scratch import DEFAULT_SIZE, Scratch
from firstdone_probe.supervisor import CHILD, StoppedError, run_child
from firstdone_probe.updates import with_result, with_skip

log = logging.getLogger(__name__)

# Time to start torch from a cold image, or the driver on eight sleeping cards, several times over.
DEADLINE_S = 180
# A load writes its file once and reads it three times, on a disk that may be as slow as a memory card.
LOAD_S_PER_BYTE = 4 / 25e6


def reason_to_skip(device: Device, survey: Survey) -> str | None:
    if device.id in survey.partitioned:
        return "it is split by MIG" if device.kind == "cuda" else "it is split into partitions"
    return "it is in use" if device.id in survey.in_use else None


@dataclass(frozen=True, kw_only=True)
class Prober:
    """Surveys and measures the machine through children, so that a hang costs only a deadline."""

    size: int = DEFAULT_SIZE
    root: Path = ROOT
    command: Sequence[str] = CHILD
    deadline_s: float = DEADLINE_S
    clock: Callable[[], float] = time.time

    def survey(self) -> Survey:
        """In a child, as NVML can hang, and holding it open would block a driver upgrade."""
        task = SurveyTask(root=str(self.root))
        try:
            [found] = run_child(task, command=self.command, deadline_s=self.deadline_s)
        except OSError as error:
            return Survey(problems=(f"listing the devices failed: {error}",))
        assert isinstance(found, Survey)
        return found

    def measure(
        self,
        profile: Profile,
        devices: Sequence[Device],
        *,
        folder: Path | None,
        free: Collection[str] = (),
        stop_reason: Callable[[], str | None] = lambda: None,
        announce: Callable[[str], None] = lambda step: None,
    ) -> Iterator[Profile]:
        """Yields the profile after each result. Pairs are measured among the GPUs that are `free`."""
        with closing(Scratch(folder, size=self.size, memory=read_memory(self.root))) as scratch:
            for device in devices:
                names = needing("link", "device") if device.link else needing("device")
                task = MeasureTask(root=str(self.root), devices=(device,), collectors=names)
                try:
                    file = scratch.for_device(device)
                    task = replace(task, scratch=file, collectors=names + needing("file"))
                except OSError as error:
                    profile = self._record(profile, task, *_failed(needing("file"), error))
                for profile in self._run(profile, task, stop_reason, announce):  # noqa: B020
                    yield profile

        due = {device.id for device in devices}
        idle = {device.id for device in profile.devices if device.id in free and not device.skipped}
        pairs = tuple(pair for pair in profile.pairs if idle >= set(pair.devices) and due & set(pair.devices))
        if pairs:
            paired = tuple(each for each in profile.devices if any(each.id in pair.devices for pair in pairs))
            task = MeasureTask(root=str(self.root), devices=paired, collectors=needing("pairs"), pairs=pairs)
            yield from self._run(profile, task, stop_reason, announce)

    def _run(
        self,
        profile: Profile,
        task: MeasureTask,
        stop_reason: Callable[[], str | None],
        announce: Callable[[str], None],
    ) -> Iterator[Profile]:
        ids = [device.id for device in task.devices]
        profile = with_skip(profile, ids, None)
        waiting = list(task.collectors)
        deadline_s = self.deadline_s + (task.scratch.size * LOAD_S_PER_BYTE if task.scratch else 0)
        start = self.clock()
        try:
            if reason := stop_reason():
                raise StoppedError(reason)
            announce(f"{waiting[0]} of {_subject(task)}")
            for result in run_child(
                task, command=self.command, deadline_s=deadline_s, stop_reason=stop_reason
            ):
                assert isinstance(result, Collected)
                waiting.remove(result.collector)
                profile = self._record(profile, task, result)
                yield profile
                if waiting:
                    announce(f"{waiting[0]} of {_subject(task)}")
        except StoppedError as reason:
            log.info("stopped measuring %s: %s", _subject(task), reason)
            yield with_skip(profile, ids, str(reason))
        except OSError as error:
            yield self._record(profile, task, *_failed(waiting, error, self.clock() - start))

    def _record(self, profile: Profile, task: MeasureTask, *results: Collected) -> Profile:
        for result in results:
            what = f"{result.collector} of {_subject(task)}"
            if result.error:
                log.warning("could not measure %s: %s", what, result.error)
            else:
                log.info("measured %s in %.1f s", what, result.duration_s)
            profile = with_result(profile, [device.id for device in task.devices], result, now=self.clock())
        return profile


def _failed(names: Sequence[str], error: OSError, duration_s: float = 0) -> list[Collected]:
    return [Collected(collector=name, duration_s=duration_s, error=str(error)) for name in names]


def _subject(task: MeasureTask) -> str:
    return task.devices[0].label if len(task.devices) == 1 else f"{len(task.devices)} GPUs"
