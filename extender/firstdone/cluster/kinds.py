"""The kinds of object that the cache is filled from: where the API serves each, and where it goes."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, Generic

from cronsim import CronSim, CronSimError

from firstdone.cache.cache import Cache
from firstdone.cache.occupant import JobLimits
from firstdone.cache.volumes import Key
from firstdone.kube import keys, objects, related
from firstdone.kube.quantities import BadValueError, parse_duration, quoted
from firstdone.kube.watch import T
from firstdone.workload import gangs
from firstdone.workload.dra import claims, devices, schema
from firstdone.workload.scheduling import kueue_limit
from firstdone.workload.storage import read_claim, read_storage_class, read_volume

log = logging.getLogger(__name__)

LEAST_SHARE, MOST_SHARE = 0.001, 1e6
# Kubernetes' names for schedules, which cronsim does not read.
_NAMED_SCHEDULES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# Enough runs to pass the end of an hour, a day or a month, where the gaps of a step such as */7 are shortest.
_RUNS = 64


@dataclass(frozen=True)
class Kind(Generic[T]):
    """A collection that the API server lists and watches."""

    name: str
    path: str
    schema: type[T]


@dataclass(frozen=True)
class Related(Generic[T]):
    """A kind that bears on where pods go. Without it fewer pods are planned, and the rest works."""

    # Both as a file has them.
    kind: str
    api_version: str
    schema: type[T]
    read: Callable[[T], object]
    shelf: Callable[[Cache], dict[Key, Any]]
    namespaced: bool = True
    # Its plural is ambiguous without its group.
    qualified: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def plural(self) -> str:
        return self.kind.lower() + ("es" if self.kind.endswith("s") else "s")

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}" if self.qualified else self.plural

    @property
    def path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{self.plural}"

    def key(self, source: T) -> Key:
        """A RayJob's pods know it by its cluster's name."""
        cluster = source.status.ray_cluster_name if isinstance(source, related.GangJobObject) else ""
        return source.metadata.namespace if self.namespaced else "", cluster or source.metadata.name

    def put(self, cache: Cache, source: T, now: float = -math.inf) -> None:
        cache.put_related(self.shelf(cache), self.key(source), self.read(source), now)

    def remove(self, cache: Cache, key: Key, now: float = -math.inf) -> None:
        cache.put_related(self.shelf(cache), key, None, now)


def _read_job(job: related.JobObject) -> JobLimits:
    """Its start is reset when it is resumed, which is how Kueue admits it."""
    deadline = min(filter(None, [job.spec.active_deadline_seconds, kueue_limit(job.metadata)]), default=None)
    start = job.status.start_time or job.metadata.creation_timestamp
    began = start.timestamp() if start and deadline else None
    return JobLimits(gangs.job_width(job.spec), deadline, began, gangs.owner_name(job.metadata, "CronJob"))


@lru_cache(maxsize=1024)
def period(schedule: str) -> float | None:
    """The shortest time between two runs, in seconds. None if the schedule cannot be read, or never runs."""
    words = [word for word in schedule.split() if not word.startswith(("TZ=", "CRON_TZ="))]
    text = _NAMED_SCHEDULES.get(" ".join(words), " ".join(words))
    try:
        if text.startswith("@every "):
            return parse_duration(text.removeprefix("@every ")) or None
        # Any fixed start gives every replica the same answer.
        runs = list(islice(CronSim(text.replace("?", "*"), datetime(2001, 1, 1)), _RUNS))
    except (CronSimError, BadValueError, ValueError):
        return None
    return min(((later - run).total_seconds() for run, later in pairwise(runs)), default=None)


def _read_period(cron_job: related.CronJobObject) -> float | None:
    return period(cron_job.spec.schedule)


def _read_share(namespace: objects.Named) -> float | None:
    if (text := (namespace.metadata.annotations or {}).get(keys.SHARE)) is None:
        return None
    with suppress(ValueError):
        if LEAST_SHARE <= (share := float(text.strip().strip("\"'").lower().removesuffix("x"))) <= MOST_SHARE:
            return share
    log.warning(
        "namespace %s has a share of 1, since its %s is %s: write a number from %g to %d, such as 2 or 0.5",
        namespace.metadata.name,
        keys.SHARE,
        quoted(text),
        LEAST_SHARE,
        MOST_SHARE,
    )
    return None


def _groups(system: str, kind: str, api: str, schema: type[T], size: Callable[[T], int | None]) -> Related[T]:
    return Related(
        kind,
        api,
        schema,
        lambda group: gangs.GroupTerms(size(group), kueue_limit(group.metadata)),
        lambda cache: cache.groups[system],
        qualified=True,
    )


def _pod_groups(system: str, api: str) -> Related[related.PodGroupObject]:
    return _groups(system, "PodGroup", api, related.PodGroupObject, gangs.group_size)


NODES = Kind("nodes", "/api/v1/nodes", objects.NodeObject)
PODS = Kind("pods", "/api/v1/pods", objects.PodObject)
PRIORITY_CLASSES = Kind(
    "priorityclasses", "/apis/scheduling.k8s.io/v1/priorityclasses", related.PriorityClassObject
)
JOBS = Related("Job", "batch/v1", related.JobObject, _read_job, lambda cache: cache.jobs)
CLAIMS = Related(
    "PersistentVolumeClaim", "v1", objects.ClaimObject, read_claim, lambda cache: cache.storage.claims
)
STORAGE: tuple[Related[Any], ...] = (
    CLAIMS,
    Related(
        "PersistentVolume",
        "v1",
        related.VolumeObject,
        read_volume,
        lambda cache: cache.storage.volumes,
        namespaced=False,
    ),
    Related(
        "StorageClass",
        "storage.k8s.io/v1",
        related.StorageClassObject,
        read_storage_class,
        lambda cache: cache.storage.classes,
        namespaced=False,
    ),
)
_DRA = "resource.k8s.io/v1"
DRA: tuple[Related[Any], ...] = (
    Related(
        "ResourceSlice",
        _DRA,
        schema.SliceObject,
        devices.read_slice,
        lambda cache: cache.devices.slices,
        namespaced=False,
    ),
    Related(
        "DeviceClass",
        _DRA,
        schema.DeviceClassObject,
        claims.read_device_class,
        lambda cache: cache.devices.classes,
        namespaced=False,
    ),
    Related(
        "ResourceClaimTemplate",
        _DRA,
        schema.ClaimTemplateObject,
        claims.read_claim_template,
        lambda cache: cache.devices.templates,
    ),
    Related(
        "ResourceClaim",
        _DRA,
        schema.ResourceClaimObject,
        claims.read_device_claim,
        lambda cache: cache.devices.claims,
    ),
)
RELATED: tuple[Related[Any], ...] = (
    JOBS,
    Related("CronJob", "batch/v1", related.CronJobObject, _read_period, lambda cache: cache.periods),
    Related("Namespace", "v1", objects.Named, _read_share, lambda cache: cache.shares, namespaced=False),
    *STORAGE,
    *DRA,
    _pod_groups(gangs.COSCHEDULING, "scheduling.x-k8s.io/v1alpha1"),
    _pod_groups(gangs.VOLCANO, "scheduling.volcano.sh/v1beta1"),
    _pod_groups(gangs.KAI, "scheduling.run.ai/v2alpha2"),
    _pod_groups(gangs.KUBERNETES, "scheduling.k8s.io/v1beta1"),
    _groups(gangs.JOBSET, "JobSet", "jobset.x-k8s.io/v1alpha2", related.GangJobObject, gangs.job_set_size),
    _groups(gangs.MPI, "MPIJob", "kubeflow.org/v2beta1", related.GangJobObject, gangs.mpi_job_size),
    _groups(gangs.RAY, "RayJob", "ray.io/v1", related.GangJobObject, gangs.ray_job_size),
    # Its pods say how many they are.
    _groups(gangs.KUBEFLOW, "PyTorchJob", "kubeflow.org/v1", objects.Named, lambda job: None),
)


def related_kind(kind: str, api_version: str) -> Related[Any] | None:
    """Several APIs have a PodGroup. A file written by hand may leave the others' apiVersion out."""
    named = [each for each in RELATED if each.kind == kind]
    group = api_version.partition("/")[0]
    return next((each for each in named if len(named) == 1 or each.group == group), None)
