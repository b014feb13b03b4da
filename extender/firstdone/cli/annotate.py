"""`firstdone annotate`: a manifest, with what firstdone can work out about its pods written into it."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from firstdone.cli import common
from firstdone.cluster.files import Document, convert
from firstdone.kube import keys
from firstdone.kube.objects import PodObject
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.kube.units import printable
from firstdone.manifests.annotating.lookup import Lookup
from firstdone.manifests.annotating.manifest import Manifest
from firstdone.manifests.annotating.proposal import Proposal, propose
from firstdone.manifests.controllers import made_from, name_of
from firstdone.manifests.templates import PodTemplate, dotted, part, templates_in, why_unread
from firstdone.workload.annotations import pod_values

app = typer.Typer(add_completion=False)


@app.command()
def annotate(
    files: Annotated[
        list[Path],
        typer.Option("--filename", "-f", metavar="FILE", help="YAML or JSON; - is standard input."),
    ],
    write: Annotated[bool, typer.Option("--write", "-w", help="Edit the file in place.")] = False,
    folders: Annotated[
        list[str] | None,
        typer.Option("--folder", metavar="PATH=DIR", help="Where a pod's path, or a model's name, is here."),
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Do not ask the hub.")] = False,
    scheduler_name: common.SchedulerName = keys.SCHEDULER_NAME,
) -> None:
    """Add schedulerName to a manifest's pods, with their model's size and shape."""
    with common.refusing_bad_input():
        if write and Path("-") in files:
            raise BadValueError("--write needs a file, and not standard input")
        if len(files) > 1 and not write:
            raise BadValueError("several files need --write")
        lookup = Lookup(dict(map(_parse_folder, folders or ())), offline=offline)
        # All are worked out before any is written, so that one bad file changes none.
        manifests = [Manifest(path) for path in {path.resolve(): path for path in files}.values()]
        texts = [_annotated(manifest, lookup, scheduler_name) for manifest in manifests]
        for manifest, text in zip(manifests, texts, strict=True):
            if write:
                _say(f"{manifest.path}: {'written' if manifest.save(text) else 'nothing to change'}")
            else:
                # As bytes, so that neither the locale nor the platform changes a character or a line's end.
                sys.stdout.buffer.write(text.encode())


def _parse_folder(text: str) -> tuple[str, Path]:
    name, equals, place = text.partition("=")
    if not name or not equals or not place:
        raise BadValueError(f"--folder is {quoted(text)}: write PATH=DIR, such as /models=/mnt/nfs/models")
    if not (path := Path(place).expanduser()).exists():
        raise BadValueError(f"--folder is {quoted(text)}: there is no {place} here")
    return name, path


def _annotated(manifest: Manifest, lookup: Lookup, scheduler: str) -> str:
    if not manifest.objects:
        raise BadValueError(f"{manifest.path} holds no Kubernetes object")
    if not any(templates_in(document) or why_unread(document) for _, document in manifest.objects):
        _say(f"{manifest.path} holds nothing that runs pods")
    for place, document in manifest.objects:
        title = f"{document['kind']} {name_of(document)}".strip()
        if why := why_unread(document):
            _say(f"{title}: left alone: {why}")
        for template in templates_in(document):
            whose = f"{title} ({template.role})" if template.role else title
            try:
                pod = convert(made_from(document, template).pod, PodObject)
                proposal = propose(pod, repr(part(document, template.path)), lookup, scheduler)
            except BadValueError as error:
                raise BadValueError(f"{whose}: {error}") from None
            for key, value in proposal.annotations.items():
                manifest.set((*place, *template.annotations, keys.PREFIX + key), value)
            if proposal.scheduler:
                manifest.set((*place, *template.scheduler_name), proposal.scheduler)
            _report(whose, proposal, _misplaced(document, template))
    return manifest.text()


def _misplaced(document: Document, template: PodTemplate) -> list[str]:
    above = (
        part(document, (*template.path[:end], "metadata", "annotations")) for end in range(len(template.path))
    )
    found = [keys.PREFIX + key for annotations in above for key in pod_values(annotations)[0]]
    move = f"{', '.join(found)} on the {template.kind} itself never reach its pods; move them to "
    return [move + dotted(template.annotations)] if found else []


def _report(whose: str, proposal: Proposal, misplaced: list[str]) -> None:
    for note in (*misplaced, *proposal.notes):
        _say(f"{whose}: {note}")
    if proposal.missing:
        _say(f"{whose}: only you can supply")
    for key, purpose in proposal.missing.items():
        print(f"  {keys.PREFIX}{key}: {purpose}", file=sys.stderr)


def _say(message: str) -> None:
    print("firstdone:", printable(message), file=sys.stderr)
