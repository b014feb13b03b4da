"""Running `annotate` in this process, on manifests as people write them."""

import textwrap

import yaml
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.kube import keys

JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: batch
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: vllm/vllm-openai:v0.11.0
          command: [vllm, run-batch, --model, MODEL]
          resources:
            limits:
              nvidia.com/gpu: 1
"""


def job(location="Qwen/Qwen3-14B", *flags, command=None, **annotations):
    text = JOB.replace(
        "[vllm, run-batch, --model, MODEL]",
        str(command or ["vllm", "run-batch", "--model", str(location), *flags]),
    )
    written = {keys.PREFIX + key.replace("_", "-"): value for key, value in annotations.items()}
    metadata = textwrap.indent(yaml.dump({"metadata": {"annotations": written}}), "    ") if written else ""
    return text.replace("  template:\n", "  template:\n" + metadata)


def run(*arguments, text=None):
    return CliRunner().invoke(app, ["annotate", *map(str, arguments)], input=text, catch_exceptions=False)


def annotate(text, *flags):
    """Also holds every manifest to the promise that a second run changes nothing."""
    result = run("-f", "-", *flags, text=text.encode())
    assert result.exit_code == 0, result.stderr
    assert run("-f", "-", *flags, text=result.stdout_bytes).stdout_bytes == result.stdout_bytes
    return result


def written(result):
    """The Job's annotations, without their prefix."""
    annotations = yaml.safe_load(result.stdout)["spec"]["template"].get("metadata", {}).get("annotations", {})
    return {key.removeprefix(keys.PREFIX): value for key, value in annotations.items()}
