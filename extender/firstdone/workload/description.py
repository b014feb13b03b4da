"""The work that a pod describes: its annotations, and what its spec gives away in place of those it lacks."""

import math
import sys
from hashlib import blake2s

from firstdone.kube import keys
from firstdone.kube.objects import Container, PodObject, PodSpec
from firstdone.models.names import LONGEST_NAME, image_key
from firstdone.workload.annotations import parse_workload
from firstdone.workload.commandline.inference import Inferred, infer, infer_from_image
from firstdone.workload.commandline.programs import Started, family, started_by
from firstdone.workload.commandline.training import read_script, read_trainer, trains
from firstdone.workload.commandline.weights import downloads_again, sidecars, weights_volume
from firstdone.workload.containers import has_gpus
from firstdone.workload.gangs import pods_of_one_model
from firstdone.workload.resources import amounts, gpus_in
from firstdone.workload.storage import claim_name
from firstdone.workload.workload import Workload

# In the name of a series that is made from a pod's image and command. A CronJob's name cannot hold it.
DIGEST_MARK = "#"


def describe_work(
    pod: PodObject, values: dict[str, str], resource: str, gpus: int, *, infers: bool, ends: bool
) -> Workload | None:
    """`values` are its annotations."""
    found = infer(pod.spec.containers, _working_sidecars(pod.spec)) if infers else Inferred()
    started = started_by(_workers(pod.spec)) if infers and (gpus or values) else []
    inferred = _from_command(found, gpus)
    is_bare = not values and not inferred
    is_timed = "duration" in values or ("tokens" not in values and gpus > 0)
    if (
        infers
        and ends
        and is_timed
        and pod.spec.containers
        and not values.keys() & {"serves", "reuse-server"}
    ):
        inferred["series"] = _default_series(pod.spec)
    if is_bare and not inferred and not (infers and gpus):
        return None
    if started and not found.engine and _trains(pod, started, values):
        found = read_trainer(started)
        inferred |= _from_command(found, gpus)
        inferred |= {} if _stated(values, "multi-gpu") in ("ddp", "fsdp") else {"task": "train"}
    elif gpus and not found.engine:
        found = infer_from_image(started) or read_script(started)
        inferred |= _from_command(found, gpus)
    split = _stated(inferred | values, "multi-gpu")
    if gpus and (pods := _model_pods(pod, found, gpus, split)) > 1:
        inferred["model-pods"] = str(pods)
    elif gpus < 2 and found.settings:
        del inferred["multi-gpu"]
    weights = None
    if "model-source" not in values:
        weights = weights_volume(pod.spec, found.location or values.get("model", "").strip(), found.engine)
    if found.from_hub and downloads_again(pod.spec, weights):
        inferred["model-source"], weights = "download", None
    elif weights and weights.is_remote:
        inferred["model-source"] = "shared"
    inferred = {key: value for key, value in inferred.items() if key not in values}
    return parse_workload(
        values | inferred,
        prefix=keys.PREFIX,
        namespace=sys.intern(pod.metadata.namespace),
        gpus=gpus,
        gpu_resource=resource,
        images=tuple(
            {image_key(each.image): None for each in (*pod.spec.init_containers, *pod.spec.containers)}
        ),
        family=family(started) if infers and gpus else None,
        container_gpus=_container_gpus(pod.spec, gpus, found, _stated(values, "multi-gpu")),
        weights_claim=claim_name(pod, weights) if weights else None,
        inferred=tuple(inferred),
        flags=found.flags,
        annotated=bool(values),
        bare=is_bare,
    )


def _stated(values: dict[str, str], key: str) -> str:
    return values.get(key, "").strip().lower()


def _trains(pod: PodObject, started: list[Started], values: dict[str, str]) -> bool:
    if task := _stated(values, "task"):
        return task == "train"
    return _stated(values, "multi-gpu") in ("ddp", "fsdp") or trains(started, pod.metadata.labels or {})


def _container_gpus(spec: PodSpec, gpus: int, found: Inferred, split: str) -> int | None:
    """A container sees only its own GPUs, so that a model spans containers only if it is said to."""
    if gpus < 2 or split not in ("", "layer"):
        return None
    own = (gpus_in(amounts(each.resources.limits or each.resources.requests)) for each in _workers(spec))
    most = max((count for _, count in filter(None, own)), default=gpus)
    return most if (found.flags.copy_gpus or 1) <= most < gpus else None


def _working_sidecars(spec: PodSpec) -> list[Container]:
    """Not those beside a container that trains, or that has the pod's GPUs to itself."""
    found = sidecars(spec)
    if found and any(map(has_gpus, spec.containers)):
        found = list(filter(has_gpus, found))
    return found if found and not trains(started_by(spec.containers), {}) else []


def _workers(spec: PodSpec) -> list[Container]:
    """The containers that have the GPUs, if that can be told."""
    return list(filter(has_gpus, (*spec.containers, *sidecars(spec)))) or list(spec.containers)


def _model_pods(pod: PodObject, found: Inferred, gpus: int, multi_gpu: str) -> int:
    if multi_gpu == "ddp":
        return 1
    if (copy := found.flags.copy_gpus or 0) > 1 and not (found.flags.copies and found.nodes):
        return math.ceil(copy / gpus)
    return found.nodes or pods_of_one_model(pod, splits=multi_gpu in ("tensor", "fsdp")) or 1


def _default_series(spec: PodSpec) -> str:
    """The image's name for people, and a digest of the images, commands and arguments."""
    started = [(image_key(each.image), each.command, each.args) for each in spec.containers]
    image = started[0][0].rpartition("/")[2].partition("@")[0]
    name = "".join(filter(str.isprintable, image))[:64].strip()
    return name + DIGEST_MARK + blake2s(repr(started).encode(errors="replace"), digest_size=5).hexdigest()


def _from_command(found: Inferred, gpus: int) -> dict[str, str]:
    tensor = gpus if found.shards else found.flags.tensor_gpus or 0
    values = {
        "model": found.model,
        "engine": found.engine,
        "multi-gpu": "tensor" if gpus and tensor >= max(gpus, 2) else None,
        "concurrency": str(found.flags.concurrency or ""),
        "context-tokens": str(found.flags.context or ""),
        **dict(found.settings),
    }
    # What the user did not write must never be refused.
    return {
        key: value
        for key, value in values.items()
        if value and value.strip() and len(value) <= LONGEST_NAME and value.isprintable()
    }
