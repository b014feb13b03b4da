"""`explain` and `queue` on files, as a user runs them, with the clock stopped."""

import json
from unittest import mock

from typer.testing import CliRunner

from firstdone.cli.main import app
from tests.builders import NOW, job, node, owned_by, pod, timestamp

TORCHRUN = {"command": ["torchrun", "--nnodes=2", "train.py"]}


def h100(name="h100", **options):
    return node(name, gpu="NVIDIA H100 80GB HBM3", **options)


def a10(name="a10", **options):
    return node(name, gpu="NVIDIA A10", **options)


def on_node(name, on, *states, since=NOW, status=None, **options):
    """A bound pod with these states of `main` and of a proxy. With none, `main` has run since its binding."""
    states = states or [{"running": {"startedAt": timestamp(since)}}]
    statuses = [
        {"name": each, "state": state} for each, state in zip(("main", "proxy"), states, strict=False)
    ]
    status = {"phase": "Running", "startTime": timestamp(since), "containerStatuses": statuses} | (
        status or {}
    )
    made = pod(name, on=on, status=status, **options)
    made["spec"]["containers"] += [{"name": "proxy"}] * (len(states) - 1)
    return made


def ranks(name="train", *, count=2, **options):
    members = (
        pod(f"{name}-{n}", container=TORCHRUN, meta=owned_by("Job", name), **options) for n in range(count)
    )
    return [job(name, parallelism=2, completions=2), *members]


class Commands:
    def __init__(self, folder):
        self._fleet = folder / "fleet.json"

    def explain(self, fleet, *manifest):
        return self._run(fleet, "explain", "--filename=-", stdin=json.dumps(manifest))

    def queue(self, *fleet):
        """Its pods, by name."""
        return {each["name"]: each for each in self._run(fleet, "queue")["pods"]}

    def _run(self, fleet, *words, stdin=None):
        self._fleet.write_text(json.dumps(fleet))
        with mock.patch("time.time", lambda: NOW):
            result = CliRunner().invoke(app, [*words, f"--fleet={self._fleet}", "-ojson"], input=stdin)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)
