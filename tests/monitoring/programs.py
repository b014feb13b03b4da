"""Prometheus and promtool, fetched into the user's cache on first use. Nothing is installed.

conda-forge's Prometheus has Kubernetes discovery but no promtool, and Debian's is the other way round.
"""

import functools
import math
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import urllib3
import yaml
from filelock import FileLock
from platformdirs import user_cache_path

from firstdone.demo.patience import wait_until
from firstdone.demo.processes import LOOPBACK, answers, free_port
from firstdone.demo.programs import fetch

# Private lists need no root. The hooks would tidy the system's own cache.
_APT_SETTINGS = """
Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}";
Acquire::Languages "none";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


class Prometheus:
    """A running server. Its data lie beside its configuration file."""

    def __init__(self, nursery, file):
        self.address = f"{LOOPBACK}:{free_port()}"
        flags = {"config.file": file, "storage.tsdb.path": file.parent, "web.listen-address": self.address}
        nursery.start(
            "prometheus",
            [fetch("prometheus") / "prometheus", *(f"--{flag}={value}" for flag, value in flags.items())],
            is_ready=lambda: answers(f"http://{self.address}/-/ready"),
        )

    def ask(self, route, **fields):
        answer = urllib3.request("GET", f"http://{self.address}/api/v1/{route}", fields=fields).json()
        assert answer["status"] == "success", (fields, answer)
        return answer["data"]

    def samples(self, query):
        """A NaN, which is what a quantile of nothing comes to, is no data."""
        found = [
            (each["metric"], float(each["value"][1])) for each in self.ask("query", query=query)["result"]
        ]
        return [(labels, value) for labels, value in found if math.isfinite(value)]

    def wait_for(self, query):
        wait_until(lambda: self.samples(query), query)


def promtool(*arguments, stdin=""):
    """Fails the test with promtool's own report."""
    result = _run(_find_promtool(), *arguments, input=stdin)
    if result.returncode:
        pytest.fail(result.stdout, pytrace=False)
    return result.stdout


def promtool_test(folder, series, *, rule_files=(), **checks):
    """`promtool test rules` on `series`, a sample a minute. `checks` are those of its file format."""
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    suite = {
        "rule_files": list(map(str, rule_files)),
        "tests": [{"interval": "1m", "input_series": inputs} | checks],
    }
    (file := folder / "promtool.yaml").write_text(yaml.safe_dump(suite))
    assert "SUCCESS" in promtool("test", "rules", file)


@functools.cache
def _find_promtool():
    if found := shutil.which("promtool"):
        return found
    program = user_cache_path("firstdone", ensure_exists=True) / "promtool"
    with FileLock(f"{program}.lock"):
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=program.parent) as folder:
                _unpack_from_apt(Path(folder)).replace(program)
    return program


def _unpack_from_apt(folder):
    if not shutil.which("apt-get"):
        pytest.fail("put promtool, which comes with Prometheus, on PATH", pytrace=False)
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "apt.conf").write_text(_APT_SETTINGS.format(folder=folder))
    apt_get = ("apt-get", "--quiet", "--config-file", folder / "apt.conf")
    # It fails if any source is out of reach, which need not be the one that matters.
    report = _run(*apt_get, "update").stdout
    # Debian 13 gave promtool a package of its own.
    for package in ("promtool", "prometheus"):
        report += _run(*apt_get, "download", package, cwd=folder).stdout
        for archive in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, folder / "files"], check=True)
            return folder / "files/usr/bin/promtool"
    pytest.fail(f"cannot fetch promtool; put it on PATH\n{report}", pytrace=False)


def _run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
