"""Calls on a volume that may never answer, as a network mount does once its server has gone."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

A = TypeVar("A", bound=Hashable)
T = TypeVar("T")

# Time for a disk to spin up, or for a server to answer one request.
PATIENCE_S = 15.0
_unanswered: dict[Hashable, Future[Any]] = {}


def answer_of(call: Callable[[A], T], argument: A, *, folder: object, requests: int = 1) -> T:
    """Raises TimeoutError. A hung call cannot be ended, so the same again waits for it, in no new thread."""
    seconds, fresh = PATIENCE_S * requests, Future[T]()

    def run() -> None:
        try:
            fresh.set_result(call(argument))
        except Exception as error:
            fresh.set_exception(error)

    answer: Future[T] = _unanswered.setdefault((call, argument), fresh)
    if answer is fresh:
        # An executor's thread would keep the program from exiting.
        threading.Thread(target=run, daemon=True).start()
    if not wait([answer], seconds).done:
        raise TimeoutError(f"{folder or 'the models folder'} does not answer, as when a mount hangs")
    del _unanswered[call, argument]
    return answer.result()
