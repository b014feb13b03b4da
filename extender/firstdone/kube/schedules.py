"""How often a CronJob runs."""

from datetime import datetime
from functools import lru_cache
from itertools import islice, pairwise

from cronsim import CronSim, CronSimError

from firstdone.kube.quantities import BadValueError, parse_duration

# Kubernetes' names for schedules, which cronsim does not read.
_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# Enough runs to pass the end of an hour, a day or a month, where the gaps of a step such as */7 are shortest.
_RUNS = 64


@lru_cache(maxsize=1024)
def period(schedule: str) -> float | None:
    """The shortest time between two runs, in seconds. None if the schedule cannot be read, or never runs."""
    words = [word for word in schedule.split() if not word.startswith(("TZ=", "CRON_TZ="))]
    text = " ".join(words)
    try:
        if text.startswith("@every "):
            return parse_duration(text.removeprefix("@every ")) or None
        # Any fixed start gives every replica the same answer.
        runs = list(islice(CronSim(_NAMED.get(text, text).replace("?", "*"), datetime(2001, 1, 1)), _RUNS))
    except (CronSimError, BadValueError, ValueError):
        return None
    return min(((later - run).total_seconds() for run, later in pairwise(runs)), default=None)
