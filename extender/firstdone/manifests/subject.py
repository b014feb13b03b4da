"""The pods to explain: one for each template of a manifest, as its controller would make it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from firstdone.cluster.contents import Objects, objects_in
from firstdone.cluster.files import Document, convert, read_documents
from firstdone.kube import keys
from firstdone.kube.objects import PodObject
from firstdone.kube.quantities import BadValueError
from firstdone.manifests.argo import unread_steps
from firstdone.manifests.controllers import made_from, name_of
from firstdone.manifests.templates import PodTemplate, dotted, part, templates_in, why_unread
from firstdone.workload.annotations import POD_KEYS


class Subject(NamedTuple):
    """One kind of pod of one workload."""

    kind: str
    name: str
    namespace: str
    role: str = ""
    # None if it cannot be told, and then `problem` says why.
    pod: PodObject | None = None
    problem: str | None = None
    # The pods of its Job that have yet to succeed, how many run at once, and the uids of those that exist.
    completions: int = 1
    parallelism: int = 1
    made: tuple[str, ...] = ()
    # The pod is the cluster's own, and not one that a template would give.
    exists: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, [self.kind, self.name, self.role and f"({self.role})"]))


class Subjects(NamedTuple):
    """What is to be explained, and the claims, classes, Jobs and so on that come with it."""

    subjects: list[Subject]
    beside: Objects


def read_manifest(path: Path, namespace: str | None) -> Subjects:
    """`namespace` is for the objects that name none."""
    given = {"namespace": namespace} if namespace else {}
    found = manifest_of(
        [each | {"metadata": given | part(each, ("metadata",))} for each in read_documents(path)]
    )
    if not found.subjects:
        raise BadValueError(f"{path} holds no Pod, nor a Job, Deployment or other workload that makes pods")
    return found


def manifest_of(documents: Sequence[Document]) -> Subjects:
    subjects: list[Subject] = []
    beside: list[Document] = []
    for document in documents:
        namespace = str(part(document, ("metadata",)).get("namespace", "default"))
        whole, templates = Subject(document["kind"], name_of(document), namespace), templates_in(document)
        if problem := why_unread(document):
            subjects.append(whole._replace(problem=problem))
        elif not templates:
            beside.append(document)
        subjects += [whole._replace(role=step, problem=why) for step, why in unread_steps(document)]
        for template in templates:
            made = made_from(document, template)
            beside += made.beside
            subject = whole._replace(role=template.role, problem=_misplaced(document, template))
            if any(each["kind"] == "Job" for each in made.beside):
                subject = subject._replace(completions=made.completions, parallelism=made.parallelism)
            # With no annotations in the right place, an answer would be for a pod that was not meant.
            is_meant = not subject.problem or any(_own_keys(made.pod))
            subjects.append(subject._replace(pod=convert(made.pod, PodObject) if is_meant else None))
    return Subjects(subjects, objects_in(beside))


def _misplaced(document: Document, template: PodTemplate) -> str | None:
    path = template.path
    if found := [key for end in range(len(path)) for key in _own_keys(part(document, path[:end]))]:
        return (
            f"{', '.join(found)} on the {document['kind']} itself never reach its pods; "
            f"move them to {dotted(template.annotations)}"
        )
    return None


def _own_keys(document: Document) -> Iterator[str]:
    annotations = part(document, ("metadata", "annotations"))
    return (keys.PREFIX + key for key in POD_KEYS if keys.PREFIX + key in annotations)
