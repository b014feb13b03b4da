"""The short-lived process that touches the hardware. Only its exit frees a CUDA context."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import msgspec

from firstdone_probe.bench import Backend, Bench, Monitor
from firstdone_probe.collectors import collect, collectors
from firstdone_probe.messages import Collected, MeasureTask, Reply, SurveyTask, Task, Yielded
from firstdone_probe.vendors import ids_by_vendor, survey

# Well under the seconds that an engine takes from opening a context to sizing its memory.
WATCH_S = 0.1


def main() -> None:
    task = msgspec.json.decode(sys.stdin.readline(), type=Task)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        if isinstance(task, SurveyTask):
            _send(survey(Path(task.root)))
        else:
            _measure(task)
    except Exception as error:
        sys.exit(_first_line(error))
    # Tearing torch down in good order takes a second, for all of which the GPU would stay held.
    os._exit(0)


def _measure(task: MeasureTask) -> None:
    with suppress(OSError):
        # If memory runs out, this process should be the one to go.
        Path("/proc/self/oom_score_adj").write_text("1000")
    root = Path(task.root)
    wanted = ids_by_vendor(task.devices)
    monitors: dict[str, Monitor] = {}
    for vendor, ids in wanted.items():
        os.environ.update(vendor.environment(ids, root))
        monitors |= vendor.monitors(ids, root) if ids else {}
    # This takes seconds, in which something may start on the GPU. It also keeps them out of every duration.
    import_module("safetensors.torch")
    _yield_if(any(monitor.usage().in_use for monitor in monitors.values()))
    backends: dict[str, Backend] = {}
    threading.Thread(target=_keep_watch, args=(monitors, backends), daemon=True).start()
    for vendor, ids in wanted.items():
        backends |= {each: vendor.backend(index) for index, each in enumerate(ids)}
    bench = Bench(task=task, backends=backends, monitors=monitors)
    for name in task.collectors:
        start = time.perf_counter()
        try:
            readings = collect(collectors()[name], bench)
            _send(Collected(collector=name, duration_s=time.perf_counter() - start, readings=readings))
        except Exception as error:
            _send(Collected(collector=name, duration_s=time.perf_counter() - start, error=_first_line(error)))
        for backend in backends.values():
            backend.release()


def _keep_watch(cards: Mapping[str, Monitor], backends: Mapping[str, Backend]) -> None:
    """A newcomer must be seen twice running: memory that the child has just freed can look like one."""
    seen_before = False
    while cards:
        seen = any(
            monitor.usage().has_newcomer(backends[card].held_bytes() if card in backends else 0)
            for card, monitor in cards.items()
        )
        _yield_if(seen and seen_before)
        seen_before = seen
        time.sleep(WATCH_S)


def _yield_if(wanted_by_others: bool) -> None:
    if wanted_by_others:
        _send(Yielded(reason="another process started on the GPU"))
        os._exit(0)


def _first_line(error: Exception) -> str:
    """CUDA follows each error with a paragraph of advice on debugging."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _send(reply: Reply) -> None:
    # On a line of its own, whatever a library has printed.
    os.write(sys.stdout.fileno(), b"\n" + msgspec.json.encode(reply) + b"\n")


if __name__ == "__main__":
    main()
