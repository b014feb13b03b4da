"""The dashboard's tables as Grafana would show them. Node and the package are fetched on first use."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from firstdone.demo.programs import fetch
from tests.monitoring.shipped import PANELS, filled

# The Grafana that the dashboard is generated for.
VERSION = "11.6.9"
TABLES = {title: panel for title, panel in PANELS.items() if panel["type"] == "table"}


def tables(server, *, at=None):
    """By title: its `rows` in order, and the `units` of its columns, from left to right."""
    moment = at or time.time()
    asked = [
        {
            "panel": panel,
            "answers": [
                server.ask("query", query=filled(target["expr"]), time=moment)["result"]
                for target in panel["targets"]
            ],
        }
        for panel in TABLES.values()
    ]
    shown = _run("node", Path(__file__).with_suffix(".cjs"), input=json.dumps(asked), modules=_modules())
    return dict(zip(TABLES, json.loads(shown), strict=True))


def _modules():
    modules = user_cache_path("firstdone", ensure_exists=True) / f"grafana-{VERSION}/node_modules"
    with FileLock(f"{modules.parent}.lock"):
        if not modules.exists():
            with tempfile.TemporaryDirectory(dir=modules.parents[1]) as folder:
                _run("npm", "install", "--prefix", folder, "--ignore-scripts", f"@grafana/data@{VERSION}")
                modules.parent.mkdir(exist_ok=True)
                Path(folder, modules.name).replace(modules)
    return modules


def _run(program, *arguments, modules="", **options):
    folder = fetch("nodejs")
    environment = os.environ | {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "NODE_PATH": str(modules),
    }
    command = [folder / program, *arguments]
    return subprocess.check_output(command, env=environment, text=True, **options)
