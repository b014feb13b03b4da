"""What the API server does with a pod's PriorityClass, for pods that have not been through it."""

from collections.abc import Iterable

from msgspec.structs import replace

from firstdone.kube.objects import PodObject
from firstdone.kube.related import PriorityClassObject

# The most that a user's class may have.
HIGHEST_PRIORITY = 10**9
_BUILT_IN = {"system-cluster-critical": 2 * 10**9, "system-node-critical": 2 * 10**9 + 1000}


class PriorityClasses:
    """The classes of a cluster. Its pods show those that a file leaves out."""

    def __init__(self, classes: Iterable[PriorityClassObject], pods: Iterable[PodObject]) -> None:
        self._by_name = {name: PriorityClassObject(value=value) for name, value in _BUILT_IN.items()}
        for spec in (pod.spec for pod in pods):
            if spec.priority_class_name and spec.priority is not None:
                self._by_name[spec.priority_class_name] = PriorityClassObject(
                    value=spec.priority, preemption_policy=spec.preemption_policy
                )
        for each in classes:
            self._by_name[each.metadata.name] = each
            if each.global_default:
                self._by_name[""] = each

    def lacks(self, pod: PodObject) -> bool:
        name = pod.spec.priority_class_name
        return pod.spec.priority is None and bool(name) and name not in self._by_name

    def admit(self, pod: PodObject) -> PodObject:
        """An unknown class is taken to outrank the rest, so that no hold is promised that could evict."""
        if pod.spec.priority is not None:
            return pod
        unknown = PriorityClassObject(value=HIGHEST_PRIORITY if self.lacks(pod) else 0)
        found = self._by_name.get(pod.spec.priority_class_name, unknown)
        policy = "Never" if found.preemption_policy == "Never" else pod.spec.preemption_policy
        return replace(pod, spec=replace(pod.spec, priority=found.value, preemption_policy=policy))
