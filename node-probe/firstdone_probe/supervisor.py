"""Running a child under a deadline, and ending it the moment it should stop."""

import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from subprocess import PIPE, STDOUT, Popen, TimeoutExpired
from typing import IO

import msgspec

from firstdone_probe.messages import Collected, MeasureTask, Reply, Survey, Task, Yielded

# -P keeps the working directory off the child's import path.
CHILD = (sys.executable, "-P", "-m", "firstdone_probe.child")
POLL_S = 0.05
# A process stuck inside a driver cannot be killed, and the probe must not wait on it.
KILL_WAIT_S = 5


class StoppedError(Exception):
    """The measurement gave way to other work. Nothing is wrong."""


def run_child(
    task: Task,
    *,
    command: Sequence[str],
    deadline_s: float,
    stop_reason: Callable[[], str | None] = lambda: None,
) -> Iterator[Survey | Collected]:
    """Raises ChildProcessError if the child hangs, is killed or exits with an error."""
    deadline = time.monotonic() + deadline_s
    files = [task.scratch.descriptor] if isinstance(task, MeasureTask) and task.scratch else []
    child = Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, pass_fds=files)
    assert child.stdin and child.stdout
    lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_forward, args=(child.stdout, lines), daemon=True).start()
    last_words = ""
    try:
        # Its input then stays open: the child exits when it closes, so it cannot outlive a killed parent.
        with suppress(BrokenPipeError):
            child.stdin.write(msgspec.json.encode(task) + b"\n")
            child.stdin.flush()
        ended = False
        while not ended or child.poll() is None:
            if reason := stop_reason():
                raise StoppedError(reason)
            if time.monotonic() > deadline:
                raise ChildProcessError(f"it hung, and was killed after {deadline_s:.0f} s")
            try:
                line = lines.get(timeout=POLL_S)
            except queue.Empty:
                continue
            if line is None:
                ended = True
            elif isinstance(reply := _decode(line), Yielded):
                raise StoppedError(reply.reason)
            elif reply is not None:
                yield reply
            else:
                last_words = line.decode(errors="replace").strip() or last_words
        if child.returncode < 0:
            cause = "; was it out of memory?" if child.returncode == -signal.SIGKILL else ""
            raise ChildProcessError(f"it was killed by signal {-child.returncode}{cause}")
        if child.returncode:
            raise ChildProcessError(last_words or f"it exited with status {child.returncode}")
    finally:
        child.kill()
        with suppress(BrokenPipeError):
            child.stdin.close()
        with suppress(TimeoutExpired):
            child.wait(KILL_WAIT_S)


def _forward(output: IO[bytes], lines: queue.SimpleQueue[bytes | None]) -> None:
    with output:
        for line in output:
            lines.put(line)
    lines.put(None)


def _decode(line: bytes) -> Reply | None:
    try:
        reply: Reply = msgspec.json.decode(line, type=Reply)
    except (msgspec.DecodeError, UnicodeError):
        return None
    return reply
