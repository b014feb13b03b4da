"""`firstdone demo` as a person runs it."""

import os
import re
import signal
import subprocess
import sys
import zipfile

from firstdone.demo.installation import FIRSTDONE
from firstdone.demo.patience import wait_until
from tests.control_plane.checkout import KUBERNETES_VERSION, ROOT
from tests.control_plane.doctoring import Checkup

DEMO = (*FIRSTDONE, "demo", f"--kubernetes={KUBERNETES_VERSION}")


def placements(output):
    """The node and the seconds of each job, in order."""
    return re.findall(r"^ +→ (\S+) +[·▒█░]+ +([\d,.]+) s", output, re.MULTILINE)


def processes_naming(folder):
    listing = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if str(folder) in line]


def unpacked_wheel_without_torch(folder):
    """The wheel is built from the sdist, as `python -m build` does by default."""
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    (folder / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    return folder


def test_the_lab_gains_by_a_label_and_annotated_jobs_go_where_they_finish_first(tmp_path):
    settings = {"TMPDIR": str(tmp_path), "COLUMNS": "80"}
    demo = subprocess.run(DEMO, env=os.environ | settings, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    teams = re.findall(r"^ +([a-z ]+?) +([\d.]+) s █* +([\d.]+) s █* +\d+% \w+ *$", demo.stdout, re.MULTILINE)
    assert [name for name, *_ in teams] == ["vision", "language", "speech", "robotics", "all jobs"]
    # Kubernetes alone puts several jobs on the slow GPUs, which costs them far more than any handover.
    assert float(teams[-1][2]) < float(teams[-1][1])
    words = " ".join(demo.stdout.split())
    assert re.search(r"Forecast: .*start.* It started on \w+ [\d.]+ s later", words)
    assert placements(demo.stdout)[:3] == [("rtx4090", "50.2"), ("miner", "1,057.2"), ("miner", "93.9")]
    assert [node for node, _ in placements(demo.stdout)[3:]] == ["rtx4090", "this-machine"]
    assert (
        "Event: rtx4090 in 50 s: load 11" in words
        and "; held for" in words.partition("Waiting for a busy")[2]
    )
    assert not processes_naming(tmp_path) and not list(tmp_path.glob("firstdone-*"))


def test_from_a_wheel_without_torch_the_cluster_can_be_kept_and_ctrl_c_leaves_nothing(tmp_path):
    scratch, output = tmp_path / "scratch", tmp_path / "output"
    scratch.mkdir()
    site = unpacked_wheel_without_torch(tmp_path / "site")
    settings = {"PYTHONPATH": str(site), "TMPDIR": str(scratch), "COLUMNS": "200"}
    with output.open("w") as file:
        demo = subprocess.Popen(
            [*DEMO, "--keep"],
            env=os.environ | settings,
            cwd=scratch,
            stdout=file,
            stderr=file,
            process_group=0,
            # As for a job that a shell has put in the background.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
        )
    try:
        wait_until(lambda: demo.poll() or "New Events" in output.read_text(), "the invitation", timeout_s=180)
        assert demo.poll() is None, output.read_text()
        assert "This machine is not measured: the probe needs torch" in output.read_text()
        assert any(str(site) in line for line in processes_naming(scratch)), "the checkout ran, not the wheel"

        commands = re.findall(r"^ +((?:export|kubectl) .*)", output.read_text(), re.MULTILINE)
        as_typed = {"shell": True, "check": True, "env": os.environ | {"KUBECACHEDIR": str(tmp_path)}}
        subprocess.run(" && ".join(commands), **as_typed)
        wait_until(lambda: "mine: rtx4090 in" in output.read_text(), "the Event of the pod that was applied")
        subprocess.run(f"{commands[0]} && kubectl delete pod mine --timeout=20s", **as_typed)

        kubeconfig = re.search(r"KUBECONFIG=(\S+)", commands[0])[1]
        assert Checkup("--kubeconfig", kubeconfig).not_ok == {"probes": "skipped"}

        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(30) == 0
        assert not processes_naming(scratch) and not list(scratch.iterdir())
    finally:
        demo.kill()
        demo.wait()
