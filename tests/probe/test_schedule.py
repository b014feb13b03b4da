"""When the daemon measures, and what it remembers, on virtual time."""

import pytest
from msgspec.structs import replace

from firstdone.formats.profile import Device, Figure, Link, Outcome, Pair, Pcie
from firstdone_probe import updates
from firstdone_probe.messages import Survey
from firstdone_probe.schedule import GpuAccess, Schedule, reason_to_wait

HOUR = 3600
ONE, TWO = (Device(id=f"GPU-{n}", kind="cuda", name="GPU", bus_id=f"0000:0{n}:00.0") for n in (1, 2))
CPU = Device(id="cpu", kind="cpu", name="CPU")
PAIR = Pair(devices=(ONE.id, TWO.id), path="shm")
SURVEY = Survey(devices=(ONE, TWO, CPU), pairs=(PAIR,), driver="580")
ONE_LOST = Survey(devices=(TWO, CPU), driver="580", problems=("GPU 0: GPU is lost",))


def measured_schedule():
    schedule = Schedule()
    schedule.notice(SURVEY)
    for device in SURVEY.devices:
        assert schedule.is_due(device, 0)
        schedule.record(device, 0)
    return schedule


def due(schedule, now):
    return [device.id for device in SURVEY.devices if schedule.is_due(device, now)]


class TestWhen:
    def test_daily_at_times_that_differ_from_node_to_node(self):
        fleet = [measured_schedule() for _ in range(100)]

        assert not any(due(node, 21 * HOUR) for node in fleet)
        assert {len(due(node, 24 * HOUR)) for node in fleet} == {0, 3}
        assert all(due(node, 27 * HOUR) for node in fleet)

    @pytest.mark.parametrize(
        ("survey", "expected"),
        [
            (SURVEY, []),
            (replace(SURVEY, driver="590"), [ONE.id, TWO.id]),
            (replace(SURVEY, devices=(replace(ONE, bus_id="0000:09:00.0"), TWO, CPU)), [ONE.id]),
            (replace(SURVEY, pairs=(replace(PAIR, path="nvlink"),)), [ONE.id, TWO.id]),
            (ONE_LOST, []),
        ],
        ids=["no change", "a new driver", "another slot", "a bridge", "a lost neighbour"],
    )
    def test_when_hardware_changes(self, survey, expected):
        schedule = measured_schedule()
        schedule.notice(survey)
        assert due(schedule, 1) == expected

    def test_after_a_failure_ever_more_rarely_but_at_least_daily(self):
        schedule, waits = Schedule(), []
        failed = replace(ONE, collectors={"load": Outcome(duration_s=1, error="the disk is too full")})
        for _ in range(11):
            schedule.record(failed, 0)
            waits.append(next(minutes for minutes in range(5, 2000, 5) if schedule.is_due(ONE, minutes * 60)))

        assert waits == [5, 10, 20, 40, 80, 160, 320, 640, 1280, 1440, 1440]

    def test_after_giving_way_as_soon_as_a_pod_leaves(self):
        schedule, stopped = measured_schedule(), replace(ONE, skipped="a pod arrived")
        schedule.record(stopped, 0)
        assert due(schedule, 60) == []

        schedule.notice_departure((stopped, TWO, CPU))
        assert due(schedule, 60) == [ONE.id]


@pytest.mark.parametrize(
    ("holders", "in_use", "free"),
    [
        ({}, [], [ONE, TWO, CPU]),
        ({"starting": 1}, [], [CPU]),
        ({"running": 1}, [ONE.id], [TWO, CPU]),
        ({"running": 1, "starting": 1}, [ONE.id], [CPU]),
        (None, [], [CPU]),
    ],
)
def test_a_gpu_is_free_only_if_no_pod_could_be_holding_it(holders, in_use, free):
    survey = replace(SURVEY, in_use=frozenset(in_use))
    assert [device for device in survey.devices if not reason_to_wait(device, survey, holders)] == free


SURVEYS = {
    "ok": replace(SURVEY, kernel_module="580"),
    "cut-off": Survey(cut_off=True, kernel_module="580"),
    "unloaded": Survey(cut_off=True),
    "upgraded": Survey(cut_off=True, kernel_module="590"),
    "amd": Survey(cut_off=True, driver="amdgpu 6.14"),
}


@pytest.mark.parametrize(
    ("history", "restart"),
    [
        ("ok cut-off cut-off cut-off", True),
        ("ok unloaded upgraded upgraded", True),
        ("unloaded unloaded cut-off cut-off cut-off", True),
        ("cut-off unloaded upgraded upgraded upgraded", True),
        ("ok cut-off cut-off ok cut-off", False),
        ("cut-off " * 5, False),
        ("unloaded " * 5, False),
        ("amd " * 5, False),
    ],
)
def test_a_restart_is_asked_for_only_when_a_new_container_would_fare_better(history, restart):
    access = GpuAccess()
    for step in history.split():
        access.notice(SURVEYS[step])
    assert bool(access.fault) == restart


class TestMemory:
    FIGURE = Figure(value=1e9)
    KNOWN = replace(
        updates.EMPTY,
        devices=(replace(ONE, cold_load=FIGURE, link=Link(idle=Pcie(generation=1))), TWO, CPU),
        pairs=(replace(PAIR, bandwidth=FIGURE),),
        driver="580",
    )

    def test_a_survey_that_differs_only_in_the_idle_link_changes_nothing(self):
        awake = replace(ONE, link=Link(idle=Pcie(generation=4)))
        assert updates.with_survey(self.KNOWN, replace(SURVEY, devices=(awake, TWO, CPU))) == self.KNOWN

    def test_a_lost_gpu_keeps_its_figures_until_it_returns(self):
        lost = updates.with_survey(self.KNOWN, ONE_LOST)

        assert (lost.devices[-1].skipped, lost.devices[-1].cold_load) == ("it does not answer", self.FIGURE)
        assert updates.with_survey(lost, SURVEY) == self.KNOWN

    def test_a_gpu_that_was_taken_out_is_forgotten(self):
        profile = updates.with_survey(self.KNOWN, replace(ONE_LOST, problems=()))
        assert (profile.devices, profile.pairs) == ((TWO, CPU), ())

    def test_a_new_path_does_not_inherit_the_old_ones_bandwidth(self):
        bridged = replace(SURVEY, pairs=(replace(PAIR, path="nvlink"),))
        assert updates.with_survey(self.KNOWN, bridged).pairs[0].bandwidth is None

    def test_stored_figures_fill_in_for_what_was_not_measured_before_the_node_could_be_read(self):
        fresh = replace(CPU, collectors={"load": Outcome(duration_s=1, measured_at=5)})
        profile = updates.over_stored(replace(updates.EMPTY, devices=(ONE, TWO, fresh)), self.KNOWN)

        assert profile.devices == (self.KNOWN.devices[0], TWO, fresh)
