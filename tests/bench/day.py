"""A lab's day with no annotations, compressed, on real kube-schedulers with and without firstdone.

    python -m tests.bench.day [usual|flood] [SEED] [SECONDS_AN_HOUR]
    python -m tests.bench.day simulated [DAYS]

Like clusters get the same manifests at the same moments: one has only the stock scheduler, and one has
firstdone and labelled namespaces. On a usual day, firstdone may also read the pods' logs in a third. They
share no API server, so firstdone learns nothing from the others' pods. It begins the day knowing nothing.
A day takes about seven minutes, and needs a quiet machine; on a small one, give each hour more seconds.
It exits 1 if firstdone gains nothing (in a flood, for the other teams), or its extender logs an error.
The jobs are those of `lab_day`. Here a handover of 0.2 s costs what 24 s would in a real day, and a team
may have only 20 jobs. So `simulated` gives many such days to `firstdone simulate`, which has no handovers.
"""

import json
import re
import ssl
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlsplit

import msgspec
import numpy as np
from tqdm import tqdm
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.cluster.config_map import HISTORY
from firstdone.controller.accuracy import Miss, misses
from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.installation import Installation
from firstdone.demo.lab import mean_completion, run_jobs
from firstdone.demo.patience import wait_until
from firstdone.demo.processes import LOOPBACK
from firstdone.forecast.notice import REASON, Notice
from firstdone.kube.client import ApiError
from firstdone.kube.keys import FORECAST
from tests.bench.lab_day import FLOOD_TEAM, TEAMS, make_day, make_nodes, write_day
from tests.control_plane.checkout import ROOT

# Much shorter, and the day measures handovers and kube-scheduler's backoff more than any placement.
HOUR_S = 30
STOCK, PLAIN, LOGGED = "Kubernetes alone", "firstdone", "firstdone, reading logs"
# A job loads its data before its bar begins, and saves after it is full.
LOADING, SAVING, STEPS = 0.08, 0.02, 100
# A pod that starts sooner has hardly a start to forecast.
WAITED_S = 2
# A log is read every 2 s at most, and a pace needs 4 s, so a shorter run cannot show its progress by half.
LONG_S = 15


def log_of(run, now):
    """What tqdm has written with TQDM_POSITION=-1. A job that will crash gives no sign of it."""
    length = (run.end - run.start) * (4 if run.job.exit_code else 1)
    step = length * (1 - LOADING - SAVING) / STEPS
    done = min(int((now - run.start - LOADING * length) // step), STEPS)
    return ["Loading the data\n", *(tqdm.format_meter(n, STEPS, n * step) + "\n" for n in range(done + 1))]


@contextmanager
def serving_logs(plane, runs):
    """The port of a stand-in for the kubelets, from which the API server fetches pods' logs."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            run, tail = runs.get(url.path.split("/")[3]), int(parse_qs(url.query).get("tailLines", [0])[0])
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(log_of(run, time.time())[-tail:] if run else ()).encode())

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(plane.certificate, plane.certificate.with_suffix(".key"))
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class Cluster:
    """Ready for its first job."""

    def __init__(self, name, stack):
        self.name, self.runs, self.extender = name, {}, None
        # By pod: each forecast that its Event has given.
        self.notices = defaultdict(list)
        self.plane = plane = stack.enter_context(ControlPlane())
        kubelet = {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {
                "kubeletEndpoint": {"Port": stack.enter_context(serving_logs(plane, self.runs))}
            },
        }
        for node in make_nodes(status=kubelet):
            plane.api.create(node)
        for team in TEAMS:
            plane.api.create({"kind": "Namespace", "metadata": {"name": team}})
        plane.start_client("kube-scheduler")
        if name == STOCK:
            return
        installation = Installation(plane)
        self.extender = installation.start_firstdone(leader_election=True, routing=True)
        for team in TEAMS:
            installation.route(team)
            if name == LOGGED:
                plane.kubectl("apply", "--validate=false", "-n", team, "-f", ROOT / "deploy/progress.yaml")

    def run(self, jobs):
        threading.Thread(target=self._follow_forecasts, daemon=True).start()
        for run in run_jobs(self.plane.api, jobs):
            self.runs[run.job.name] = run
        assert len(self.runs) == len(jobs), f"the watch of {self.name} ended early"
        if self.extender:
            wait_until(lambda: len(self.history()) == len(jobs), "the history of every pod")

    def _follow_forecasts(self):
        query = {"watch": "true", "fieldSelector": f"reason={REASON}"}
        # The watch ends with the control plane.
        with suppress(ApiError):
            for line in chain.from_iterable(
                self.plane.api.stream("/api/v1/events", query=query, timeout=600)
            ):
                event = json.loads(line)["object"]
                notice = msgspec.json.decode(event["metadata"]["annotations"][FORECAST], type=Notice)
                self.notices[event["involvedObject"]["name"]].append(notice)

    def first_misses(self, moment):
        """For each pod with such a moment: how far off its first forecast was, or None if it had none."""
        for pod in self.history():
            run = self.runs[pod.name]
            if run.start - run.submitted >= WAITED_S if moment == "start" else not run.job.exit_code:
                was_told = pod.forecast and (moment == "end" or pod.forecast.made < pod.bound)
                yield next((miss for miss in misses(pod) if was_told and miss.moment == moment), None)

    def halfway_misses(self):
        """The same for the end that its Event gave when it was half done."""
        for run in self.runs.values():
            if run.end - run.start >= LONG_S and not run.job.exit_code:
                half = (run.start + run.end) / 2
                told = [each.end for each in self.notices[run.job.name] if each.made <= half]
                end = told[-1] if told else None
                off = end and abs(end.at - run.end)
                yield end and Miss("end", off, off / (run.end - half), end.low - 1 <= run.end <= end.high + 1)

    def history(self):
        return HISTORY.fetch(self.plane.api).history().pods

    def errors(self):
        return re.findall(r".* ERROR .*", self.extender.child.log()) if self.extender else []


def handovers(runs):
    """Of the pods that were waiting when the last job to leave their node ended."""
    freed = [
        max((e.end for e in runs if e.node == run.node and e.end <= run.start), default=0) for run in runs
    ]
    return [run.start - at for run, at in zip(runs, freed, strict=True) if run.submitted < at]


def show(name, cells):
    print(f"{name:40}", *(f"{cell:>9}" for cell in cells))


def show_gains(clusters, hour_s):
    teams, runs = [None, *TEAMS], clusters[0].runs.values()
    means = [[mean_completion(each.runs.values(), team) for team in teams] for each in clusters]
    show("Minutes from submission to end, mean", ["all", *TEAMS])
    show("jobs", [sum(team in (None, run.job.team) for run in runs) for team in teams])
    for cluster, row in zip(clusters, means, strict=True):
        show(cluster.name, [f"{seconds / hour_s * 60:.0f}" for seconds in row])
    gains = np.divide(means[0], means[1:])
    for cluster, row in zip(clusters[1:], gains, strict=True):
        show(f"gain of {cluster.name}", [f"{gain:.2f}" for gain in row])
    print("\nReal seconds from a GPU coming free to its next pod. If long, the machine is too busy.")
    show("", ["median", "p90"])
    for cluster in clusters:
        show(
            cluster.name,
            [f"{each:.2f}" for each in np.quantile(handovers(cluster.runs.values()), [0.5, 0.9])],
        )


def gain_without(team, clusters):
    """The least of any cluster's, for the jobs of all other teams."""
    stock, *ours = (mean_completion(r for r in each.runs.values() if r.job.team != team) for each in clusters)
    return stock / max(ours)


def show_forecasts(clusters):
    print("\nForecasts. An error is a share of the time from then to the real moment.")
    show("", ["pods", "forecast", "median", "in range"])
    for label, find in {
        f"first start, of waits of {WAITED_S} s": lambda cluster: cluster.first_misses("start"),
        "first end": lambda cluster: cluster.first_misses("end"),
        f"end halfway, of runs of {LONG_S} s": Cluster.halfway_misses,
    }.items():
        for cluster in clusters:
            found = list(filter(None, asked := list(find(cluster))))
            shares = np.median([each.share for each in found]), np.mean([each.in_range for each in found])
            cells = [len(asked), len(found), *(f"{share:.0%}" for share in shares)]
            show(label + (", with logs" if cluster.name == LOGGED else ""), cells)


def simulated_gains(jobs):
    with TemporaryDirectory() as folder:
        fleet, job_list = write_day(Path(folder), jobs)
        result = CliRunner().invoke(app, ["simulate", f"--fleet={fleet}", f"--jobs={job_list}", "-o", "json"])
    assert result.exit_code == 0, result.output
    means = {
        each["policy"]: [each["mean_s"], *(each["namespaces"][team]["mean_s"] for team in TEAMS)]
        for each in json.loads(result.stdout)["policies"]
    }
    return np.divide(means["any-free"], means["plan"])


def simulated(days=30):
    show(f"Gain over any-free, in {days} days", ["all", *TEAMS])
    for kind in ("usual", "flood"):
        gains = [simulated_gains(make_day(seed, flood=kind == "flood")) for seed in range(int(days))]
        show(f"{kind}: geometric mean", [f"{each:.2f}" for each in np.exp(np.log(gains).mean(axis=0))])
        show(f"{kind}: worst day", [f"{each:.2f}" for each in np.min(gains, axis=0)])


def main(kind="usual", *arguments):
    if kind == "simulated":
        return simulated(*arguments)
    return real(kind == "flood", *arguments) if kind in ("usual", "flood") else __doc__


def real(flood, seed=0, hour_s=HOUR_S):
    jobs = make_day(int(seed), flood=flood, hour_s=float(hour_s))
    with ExitStack() as stack:
        clusters = [Cluster(name, stack) for name in ((STOCK, PLAIN) if flood else (STOCK, PLAIN, LOGGED))]
        pool = stack.enter_context(ThreadPoolExecutor(len(clusters)))
        list(pool.map(lambda cluster: cluster.run(jobs), clusters))
        show_gains(clusters, float(hour_s))
        least = gain_without(FLOOD_TEAM if flood else None, clusters)
        if flood:
            print(f"\nThe teams that did not flood gain {least:.2f} together.")
        show_forecasts(clusters[1:])
        errors = [line for cluster in clusters for line in cluster.errors()]
    print(*errors, sep="\n", end="")
    return 0 if least > 1 and not errors else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
