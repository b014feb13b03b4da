"""The pods to explain: one for each template of a manifest, as its controller would make it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from firstdone.cluster.contents import Objects, objects_in
from firstdone.cluster.files import Document, convert, read_documents
from firstdone.kube import keys
from firstdone.kube.objects import PodObject
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.manifests.argo import unread_steps
from firstdone.manifests.controllers import Made, made_from, name_of
from firstdone.manifests.templates import PodTemplate, dotted, kind_of, part, templates_in, why_unread
from firstdone.manifests.train_job import PATCH, RUNTIMES, as_job_set, runtime_named
from firstdone.workload.annotations import POD_KEYS
from firstdone.workload.gangs import read_mark

# The objects of a kind, name and namespace in a cluster or a fleet file. None stands for any namespace.
Finder = Callable[[str, str, str | None], list[Document]]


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
    # For a pod that does not exist yet, the rest of its gang, as the controller would make them.
    peers: tuple[PodObject, ...] = ()

    def __str__(self) -> str:
        return " ".join(filter(None, [self.kind, self.name, self.role and f"({self.role})"]))


class Subjects(NamedTuple):
    """What is to be explained, and the claims, classes, Jobs and so on that come with it."""

    subjects: list[Subject]
    beside: Objects


def read_manifest(path: Path, namespace: str | None, find: Finder | None = None) -> Subjects:
    """`namespace` is for the objects that name none, and `find` for those that the file names and lacks."""
    given = {"namespace": namespace} if namespace else {}
    found = manifest_of(
        [each | {"metadata": given | part(each, ("metadata",))} for each in read_documents(path)], find
    )
    if not found.subjects:
        raise BadValueError(f"{path} holds no Pod, nor a Job, Deployment or other workload that makes pods")
    return found


def manifest_of(documents: Sequence[Document], find: Finder | None = None) -> Subjects:
    found: list[tuple[Subject, Made | None]] = []
    beside: list[Document] = []
    for given in (each for each in documents if each["kind"] not in RUNTIMES):
        document, whole = given, Subject(given["kind"], name_of(given), namespace_of(given))
        if given["kind"] == "TrainJob":
            kind, name, _ = wanted = runtime_named(given)
            if not (runtimes := among(documents, *wanted) or (find(*wanted) if find else [])):
                problem = f"its pods are described by the {kind} {quoted(name)}; add that to the file"
                found.append((whole._replace(problem=problem), None))
                continue
            document = as_job_set(given, runtimes[0])
        if unread := why_unread(document):
            found.append((whole._replace(problem=unread), None))
        elif not templates_in(document):
            beside.append(document)
        found += [(whole._replace(role=step, problem=why), None) for step, why in unread_steps(document)]
        for template in templates_in(document):
            made = made_from(document, template)
            beside += made.beside
            subject = whole._replace(role=template.role, problem=_misplaced(whole.kind, document, template))
            if any(each["kind"] == "Job" for each in made.beside):
                subject = subject._replace(completions=made.completions, parallelism=made.parallelism)
            # With no annotations in the right place, an answer would be for a pod that was not meant.
            is_meant = not subject.problem or any(_own_keys(made.pod))
            found.append((subject._replace(pod=convert(made.pod, PodObject) if is_meant else None), made))
    return Subjects(list(_with_peers(found)), objects_in(beside))


def among(documents: Iterable[Document], kind: str, name: str, namespace: str | None) -> list[Document]:
    return [
        each
        for each in documents
        if (kind_of(each), name_of(each)) == (kind, name) and namespace in (None, namespace_of(each))
    ]


def namespace_of(document: Document) -> str:
    return str(part(document, ("metadata",)).get("namespace", "default"))


def _with_peers(found: list[tuple[Subject, Made | None]]) -> Iterator[Subject]:
    gangs: dict[tuple[str, str], list[PodObject]] = {}
    members: list[list[PodObject]] = []
    for subject, made in found:
        mark = read_mark(subject.pod, gpus=1) if subject.pod else None
        members.append(gangs.setdefault((mark.key, made.stage), []) if mark and made else [])
        if mark and made and made.parallelism:
            members[-1] += (convert(each, PodObject) for each in made.pods())
    for (subject, _), pods in zip(found, members, strict=True):
        yield subject._replace(peers=tuple(each for each in pods if each != subject.pod))


def _misplaced(kind: str, document: Document, template: PodTemplate) -> str | None:
    path, within = template.path, f"{PATCH}." * (kind == "TrainJob")
    if found := [key for end in range(len(path)) for key in _own_keys(part(document, path[:end]))]:
        return (
            f"{', '.join(found)} on the {kind} itself never reach its pods; "
            f"move them to {within}{dotted(template.annotations)}"
        )
    return None


def _own_keys(document: Document) -> Iterator[str]:
    annotations = part(document, ("metadata", "annotations"))
    return (keys.PREFIX + key for key in POD_KEYS if keys.PREFIX + key in annotations)
