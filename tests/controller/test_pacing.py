"""Background loops, on virtual time."""

import asyncio

import looptime
import pytest
from prometheus_client import CollectorRegistry, Counter

from firstdone.controller.pacing import Cooldown, Pacer
from firstdone.kube.client import ApiError


def starts(pacer, step, *, rest, until):
    """When each step began, and when the loop ended."""
    began = []

    async def noted():
        began.append(asyncio.get_running_loop().time())
        await step()

    async def main():
        asyncio.get_running_loop().call_later(until, pacer.stop)
        await pacer.repeat(noted, rest=rest)
        return asyncio.get_running_loop().time()

    with asyncio.Runner(loop_factory=looptime.new_event_loop) as runner:
        return began, runner.run(main())


@pytest.mark.parametrize(("until", "ended"), [(2500, 2500), (2030, 2060)])
def test_stopping_cuts_a_rest_short_and_lets_a_step_finish(until, ended):
    assert starts(Pacer("work"), lambda: asyncio.sleep(60), rest=940, until=until) == ([0, 1000, 2000], ended)


def test_faults_are_counted_and_lasting_trouble_with_the_cluster_is_logged_once(caplog):
    registry = CollectorRegistry()
    failures = [ApiError(403, "no"), ApiError(403, "no"), KeyError(), ApiError(500, "down")]

    async def fail():
        raise failures.pop(0)

    began, _ = starts(Pacer("work", Counter("errors", "", registry=registry)), fail, rest=10, until=35)
    assert (len(began), registry.get_sample_value("errors_total")) == (4, 1)
    assert [each.levelname for each in caplog.records] == ["WARNING", "ERROR", "WARNING"]


def test_costly_work_rests_in_proportion():
    cooldown, worked = Cooldown(lambda took: 4 * took), []

    async def work_if_rested():
        if cooldown.is_over:
            with cooldown.timed():
                worked.append(asyncio.get_running_loop().time())
                await asyncio.sleep(10)

    starts(Pacer("work"), work_if_rested, rest=lambda: 1, until=120)
    assert worked == [0, 50, 100]
