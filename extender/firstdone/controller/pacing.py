"""Background work that repeats, rests, and never takes the extender down. It runs on the loop's clock."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from prometheus_client import Counter

from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import ApiError

log = logging.getLogger(__name__)


class Pacer:
    """Repeats steps until it is stopped. `what` names them in the log, and `errors` counts their faults."""

    def __init__(self, what: str, errors: Counter | None = None) -> None:
        self._what, self._errors = what, errors
        self._stopped = asyncio.Event()
        self._trouble: object = None

    @property
    def stopping(self) -> bool:
        return self._stopped.is_set()

    def stop(self) -> None:
        """A step that has begun is finished, and a rest is not."""
        self._stopped.set()

    async def repeat(self, step: Callable[[], Awaitable[None]], *, rest: float | Callable[[], float]) -> None:
        while not self.stopping:
            with self.guarded():
                await step()
            with suppress(TimeoutError):
                async with asyncio.timeout(rest() if callable(rest) else rest):
                    await self._stopped.wait()

    def recovered(self) -> None:
        """The next trouble with the cluster is news, even if it is the same as the last."""
        self._trouble = None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Trouble with the cluster is logged once. Anything else is a fault of ours."""
        try:
            yield
        except (ApiError, UnreadableError) as error:
            trouble = error.status if isinstance(error, ApiError) else str(error)
            if trouble != self._trouble:
                log.warning("%s failed, and will be tried again: %s", self._what, error)
            self._trouble = trouble
        except Exception:
            log.exception("%s failed, and scheduling goes on", self._what)
            if self._errors:
                self._errors.inc()


class Cooldown:
    """Keeps costly work apart. `rest` gives the seconds to wait, from those that the work took."""

    def __init__(self, rest: Callable[[float], float]) -> None:
        self._rest, self._until = rest, 0.0

    @property
    def is_over(self) -> bool:
        return asyncio.get_running_loop().time() >= self._until

    @contextmanager
    def timed(self) -> Iterator[None]:
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            yield
        finally:
            self._until = clock() + self._rest(clock() - began)
