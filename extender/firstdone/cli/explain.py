"""`firstdone explain`: where a pod would finish first, and why."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from firstdone.cli import common
from firstdone.cli.flags import Overrides, annotation_flags, settings_flags
from firstdone.cli.ranking import print_answers
from firstdone.explain.as_json import answers_as_json
from firstdone.explain.request import Request
from firstdone.explain.written import context_namespace
from firstdone.kube.quantities import BadValueError

app = typer.Typer(add_completion=False)


@app.command()
@settings_flags("mode")
@annotation_flags()
def command(
    overrides: Overrides,
    annotations: dict[str, str],
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="POD, NAMESPACE/POD or KIND/NAME, such as job/train."),
    ] = None,
    filename: Annotated[
        Path | None,
        typer.Option("--filename", "-f", metavar="FILE", help="Pods, Jobs, JobSets… or - for stdin."),
    ] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Of the pod.")] = None,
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
        if name and filename:
            raise BadValueError("give a pod's name or --filename, not both")
        if name and Path(name).suffix in (".yaml", ".yml", ".json") and Path(name).is_file():
            raise BadValueError(f"{name} is a file: give it with -f")
        if not (name or filename or annotations):
            raise BadValueError("give a pod's name, -f FILE, or flags such as --model-size 20Gi --tokens 5k")
        answers = Request(
            name=name,
            filename=filename,
            namespace=namespace,
            flags=annotations,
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
    # A tenant is told what firstdone wrote, and was not asking for more.
    for each in () if all(answer.written for answer in answers) else skipped:
        common.warn(f"no ranking for {each}")
    if output is common.Format.JSON:
        common.print_json(answers_as_json(answers))
    else:
        print_answers(answers, limit=limit)
