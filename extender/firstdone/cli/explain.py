"""`firstdone explain`: where a pod would finish first, and why."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from firstdone.cli import common
from firstdone.cli.ranking import print_answers
from firstdone.cli.running import given_flags
from firstdone.cluster.contents import (
    Objects,
    add_unmade,
    build_cache,
    objects_in_cluster,
    objects_in_file,
)
from firstdone.cluster.stored_settings import running_policy
from firstdone.controller.account import inferred_values
from firstdone.estimate.formula import FORMULA
from firstdone.explain.inquiry import Answer, Inquiry
from firstdone.explain.node_results import Explanation, NodeResult
from firstdone.kube import keys
from firstdone.kube.objects import Meta, PodObject, PodSpec
from firstdone.kube.priorities import PriorityClasses
from firstdone.kube.quantities import BadValueError, parse_named
from firstdone.manifests.named import find_named, finder
from firstdone.manifests.subject import Subject, Subjects, read_manifest
from firstdone.scheduler.settings import Mode
from firstdone.workload.annotations import POD_KEYS

app = typer.Typer(add_completion=False)


def _annotation(metavar: str, text: str) -> Any:
    return typer.Option(
        metavar=metavar, help=text, rich_help_panel="The pod's annotations", show_default=False
    )


@app.command()
def command(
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
    tie: common.Tie = "0.1",
    default_tokens: common.DefaultTokens = "1M",
    default_max_wait: common.DefaultMaxWait = "auto",
    scheduler_name: common.SchedulerName = keys.SCHEDULER_NAME,
    series_for_all: common.SeriesForAll = False,
    gpu_resource: common.GpuResources = None,
    not_gpu_resource: common.OtherResources = None,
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
        settings = common.parse_policy(tie, default_tokens, default_max_wait, scheduler_name, series_for_all)
        settings = common.with_resources(settings, gpu_resource, not_gpu_resource)
        source = common.open_source(kubeconfig, fleet, context)
        objects = objects_in_file(source) if isinstance(source, Path) else objects_in_cluster(source)
        read = read_manifest(filename, namespace, finder(source, objects)) if filename else None
        named, now = find_named(source, objects, name, namespace) if name else None, time.time()
        if running := running_policy(source, objects, now)[0]:
            settings = replace(running, mode=Mode.PLAN, **given_flags(invocation, settings))
            if running.mode is not Mode.PLAN:
                common.warn(f"the extender is in {running.mode} mode; this is what plan mode would do")
        manifest = read or named or _by_flags(namespace, settings.scheduler)
        classes = PriorityClasses(
            [*manifest.beside.priority_classes, *objects.priority_classes], objects.pods
        )
        cache = build_cache(objects, settings, now)
        common.warn_of_nodes(cache.fleet.nodes)
        add_unmade(cache, manifest.beside)
        inquiry = Inquiry(cache, classes, flags, gpus, now, common.warn)
        if (
            not (name or filename or (reuse_server and POD_KEYS["reuse-server"](reuse_server)))
            and gpus is None
        ):
            inquiry.gpus = int(bool(inquiry.gpu_resource))
        answers = inquiry.answers(manifest.subjects)
        skipped = [
            f"{', '.join(str(each.subject) for each in answers if each.skipped == reason)}: {reason}"
            for reason in dict.fromkeys(each.skipped for each in answers if each.skipped)
        ]
        if not (answers[0].explanation or answers[0].career):
            raise BadValueError("; ".join(skipped))
    for each in skipped:
        common.warn(f"no ranking for {each}")
    if output is common.Format.JSON:
        workloads = [_identity(each) | _answer_as_json(each) for each in answers]
        common.print_json(_answer_as_json(answers[0]) | {"workloads": workloads})
    else:
        print_answers(answers, default_tokens=settings.default_tokens, limit=limit)


def _by_flags(namespace: str | None, scheduler: str) -> Subjects:
    """Flags alone describe a job that ends."""
    meta = Meta(namespace=namespace or "default")
    pod = PodObject(metadata=meta, spec=PodSpec(scheduler_name=scheduler, restart_policy="Never"))
    return Subjects([Subject("Pod", "", meta.namespace, pod=pod)], Objects())


def _identity(answer: Answer) -> dict[str, Any]:
    kind, name, namespace, role, pod, *_ = answer.subject
    found = {"kind": kind, "name": name, "namespace": namespace, "role": role or None}
    return found | {
        "pod": pod.metadata.name if pod and answer.subject.exists else None,
        "skipped": answer.skipped,
    }


def _answer_as_json(answer: Answer) -> dict[str, Any]:
    career, job = answer.career, answer.completions
    unranked: dict[str, Any] = {
        "nodes": [],
        "passed": [],
        "verdict": answer.skipped,
        "planned": False,
        "unplanned_reason": answer.skipped,
        "time_scale_s": None,
        "max_wait_s": None,
        "inferred": {},
        "length": None,
        "gang": None,
    }
    return (_as_json(answer.explanation) if answer.explanation else unranked) | {
        "placement": career
        and {
            "node": career.node,
            "phase": career.phase,
            "expected": msgspec.to_builtins(career.expected),
            "waited_s": career.waited,
            "ran_s": career.ran,
            "finish_s": career.left,
        },
        "job": job
        and {
            "completions": job.pods,
            "parallelism": job.parallelism,
            "finish_s": job.finish,
            "cut_short": job.cut_short,
            "pods_by_node": job.nodes,
        },
    }


def _as_json(explanation: Explanation) -> dict[str, Any]:
    return {
        "nodes": [_prospect_as_json(prospect) for prospect in explanation.nodes],
        "passed": explanation.passed,
        "verdict": explanation.verdict,
        "planned": explanation.unplanned is None,
        "unplanned_reason": explanation.unplanned.text if explanation.unplanned else None,
        "time_scale_s": explanation.typical_run,
        "max_wait_s": round(explanation.max_wait, 3),
        "inferred": inferred_values(explanation.work),
        "length": {"rung": explanation.rung, "jobs": explanation.length.jobs},
        "gang": explanation.gang,
    }


def _prospect_as_json(prospect: NodeResult) -> dict[str, Any]:
    fits = prospect.reason is None
    seconds = {
        "wait": prospect.wait,
        **{name: prospect.terms[name].seconds if name in prospect.terms else 0.0 for name in FORMULA},
        "total": prospect.total,
        "low": prospect.low,
        "high": prospect.high,
    }
    return {
        "name": prospect.name,
        "fits": fits,
        "reason": prospect.reason,
        "score": prospect.score,
        **{
            f"{name}_s": value if fits and prospect.total < math.inf else None
            for name, value in seconds.items()
        },
        "sources": {name: term.source for name, term in prospect.terms.items()},
        "learned_from_jobs": prospect.jobs,
    }
