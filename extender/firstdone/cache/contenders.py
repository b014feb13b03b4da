"""The pending pods that could take a GPU, grouped so that thousands from one template are judged once."""

from typing import NamedTuple

from firstdone.workload.pod import Constraints, Pod


class Likeness(NamedTuple):
    """What the pods of one template have in common."""

    priority: int
    gpu_resource: str
    constraints: Constraints
    requests: tuple[tuple[str, float], ...]


class Contenders(dict[Likeness, dict[str, Pod]]):
    """The pods of each likeness, by uid."""

    def add(self, pod: Pod) -> None:
        if likeness := _likeness(pod):
            self.setdefault(likeness, {})[pod.uid] = pod

    def remove(self, pod: Pod) -> None:
        if likeness := _likeness(pod):
            del self[likeness][pod.uid]
            if not self[likeness]:
                del self[likeness]


def _likeness(pod: Pod) -> Likeness | None:
    if not pod.gpus or pod.scheduling.dormant:
        return None
    return Likeness(pod.priority, pod.gpu_resource, pod.scheduling.constraints, tuple(pod.requests.items()))
