"""`firstdone explain`: where a pod would finish first, and why."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from firstdone.cli import common
from firstdone.cli.ranking import print_answers
from firstdone.cli.settings_flags import Overrides, settings_flags
from firstdone.explain.as_json import answers_as_json
from firstdone.explain.request import Request
from firstdone.explain.written import context_namespace
from firstdone.kube.quantities import BadValueError, parse_named
from firstdone.workload.annotations import POD_KEYS

app = typer.Typer(add_completion=False)


def _annotation(metavar: str, text: str) -> Any:
    return typer.Option(
        metavar=metavar, help=text, rich_help_panel="The pod's annotations", show_default=False
    )


@app.command()
@settings_flags("mode")
def command(
    overrides: Overrides,
    invocation: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="POD, NAMESPACE/POD or KIND/NAME, such as job/train."),
    ] = None,
    filename: Annotated[
        Path | None,
        typer.Option("--filename", "-f", metavar="FILE", help="Pods, Jobs, JobSets… or - for stdin."),
    ] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Of the pod.")] = None,
    model_size: Annotated[str | None, _annotation("SIZE", "Bytes of weights, such as 20Gi.")] = None,
    tokens: Annotated[str | None, _annotation("COUNT", "Generated in the pod's life, such as 5k.")] = None,
    duration: Annotated[str | None, _annotation("TIMES", "Its run time: 2h, or h100=2h, a100=5h.")] = None,
    series: Annotated[str | None, _annotation("NAME", "Whose past runs give its time.")] = None,
    task: Annotated[str | None, _annotation("WORD", "generate or train.")] = None,
    prompt_tokens: Annotated[str | None, _annotation("COUNT", "Read in the pod's life.")] = None,
    model: Annotated[str | None, _annotation("NAME", "The key for speeds, caches and learning.")] = None,
    model_source: Annotated[str | None, _annotation("WORD", "node, shared or download.")] = None,
    gpu_memory_needed: Annotated[str | None, _annotation("SIZE", "Replaces the fit rule.")] = None,
    concurrency: Annotated[str | None, _annotation("COUNT", "Requests run at once.")] = None,
    context_tokens: Annotated[str | None, _annotation("COUNT", "The longest context of one request.")] = None,
    model_pods: Annotated[str | None, _annotation("COUNT", "Pods that share one copy of the model.")] = None,
    active_size: Annotated[
        str | None, _annotation("SIZE", "Bytes read a token, for a mixture of experts.")
    ] = None,
    engine: Annotated[str | None, _annotation("WORD", "Such as vllm or llama.cpp.")] = None,
    multi_gpu: Annotated[str | None, _annotation("WORD", "layer, tensor, ddp or fsdp.")] = None,
    method: Annotated[str | None, _annotation("WORD", "full, lora or qlora.")] = None,
    precision: Annotated[str | None, _annotation("WORD", "fp16, bf16, fp8 or fp4.")] = None,
    recompute: Annotated[str | None, _annotation("BOOL", "true: it recomputes activations.")] = None,
    step_tokens: Annotated[str | None, _annotation("COUNT", "Tokens in one training step.")] = None,
    max_wait: Annotated[str | None, _annotation("DURATION", "How long it may be held.")] = None,
    reuse_server: Annotated[str | None, _annotation("BOOL", "true: it calls a server on its node.")] = None,
    serves: Annotated[str | None, _annotation("NAMES", "The models that it keeps resident.")] = None,
    gpus: Annotated[
        int | None,
        typer.Option(
            min=0, help="GPUs it asks for. With flags alone: 1, unless it reuses a server or no node has any."
        ),
    ] = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    output: common.Output = common.Format.TABLE,
    limit: Annotated[int, typer.Option(min=1, help="Nodes in the table. JSON has them all.")] = 20,
) -> None:
    """Rank the nodes for a pod, with each term of the estimate and where its figure came from.

    Give a name, a manifest, or flags named as the annotations. Flags override the pod's own,
    and the running extender's.
    """
    with common.refusing_bad_input():
        flags = {
            key: value
            for key in POD_KEYS
            if (value := invocation.params.get(key.replace("-", "_"))) is not None
        }
        for key, value in flags.items():
            parse_named(f"--{key}", value, POD_KEYS[key])
        if name and filename:
            raise BadValueError("give a pod's name or --filename, not both")
        if not (name or filename or flags):
            raise BadValueError("give a pod's name, -f FILE, or flags such as --model-size 20Gi --tokens 5k")
        answers = Request(
            name=name,
            filename=filename,
            namespace=namespace,
            flags=flags,
            gpus=gpus,
            overrides=overrides,
            own_namespace=partial(context_namespace, kubeconfig, context),
            warn=common.warn,
        ).answers(common.open_source(kubeconfig, fleet, context))
        skipped = [
            f"{', '.join(str(each.subject) for each in answers if each.skipped == reason)}: {reason}"
            for reason in dict.fromkeys(each.skipped for each in answers if each.skipped)
        ]
        if not any(each.explanation or each.times or each.written for each in answers):
            raise BadValueError("; ".join(skipped))
    for each in skipped:
        common.warn(f"no ranking for {each}")
    if output is common.Format.JSON:
        common.print_json(answers_as_json(answers))
    else:
        print_answers(answers, limit=limit)
