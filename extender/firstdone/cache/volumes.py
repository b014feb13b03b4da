"""Which nodes can mount a pod's volumes, by the rules of kube-scheduler's volume plugins.

Attach limits, storage capacity and conflicts between inline disks are not followed. A node that they rule out
shows itself by not being offered, and is then not waited for again.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from firstdone.cache.eligibility import CACHED, Eligibility, selects
from firstdone.estimate.arrays import Mask
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.scheduler.reasons import Cause, Reason
from firstdone.workload.pod import Pod
from firstdone.workload.storage import MANY_NODES, ZONE_LABELS, Claim, StorageClass, Volume
from firstdone.workload.workload import Workload

# A namespace and a name. Objects that are in no namespace have "".
Key = tuple[str, str]


class Storage:
    """The cluster's claims, volumes and storage classes, and the bound pods that use each claim."""

    def __init__(self, fleet: Fleet, eligibility: Eligibility) -> None:
        self._fleet, self._eligibility = fleet, eligibility
        self.claims: dict[Key, Claim] = {}
        self.volumes: dict[Key, Volume] = {}
        self.classes: dict[Key, StorageClass] = {}
        # Why the three cannot be relied on just now.
        self.trouble: Callable[[], str | None] = lambda: None
        self._users: dict[Key, dict[str, tuple[str, str]]] = {}
        self._masks: dict[object, Mask] = {}

    def forget(self) -> None:
        """A volume, a class or a node's labels changed."""
        self._masks.clear()
        vars(self).pop("_unbound_volumes", None)

    def mount(self, pod: Pod, node: str) -> None:
        for name in pod.claims:
            self._users.setdefault((pod.namespace, name), {})[pod.uid] = pod.name, node

    def unmount(self, pod: Pod) -> None:
        for key in {(pod.namespace, name) for name in pod.claims}:
            del self._users[key][pod.uid]
            if not self._users[key]:
                del self._users[key]

    def why_unmountable(self, pod: Pod) -> Reason | None:
        """Why kube-scheduler gives the pod no node for now, or why there is no telling which."""
        if pod.claims and (trouble := self.trouble()):
            return Reason(Cause.RIGHTS, f"it has a claim, and {trouble}")
        for name in pod.claims:
            if (claim := self._claim(pod, name)) is None:
                return Reason(Cause.VOLUME, f"its claim {name} is not known")
            if text := self._unknown((pod.namespace, name), claim) or self._unusable(pod, name, claim):
                return Reason(Cause.VOLUME, text)
        return None

    def rules(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        """What is said of a node that cannot mount a claim, and the nodes that can. Do not write to them."""
        if not pod.claims or self.trouble():
            return
        unprovisioned: list[tuple[Key, Claim]] = []
        for name in dict.fromkeys(pod.claims):
            claim, key = self._claim(pod, name), (pod.namespace, name)
            if claim is None or self._unknown(key, claim):
                continue
            if text := self._unusable(pod, name, claim):
                yield text, np.zeros(len(self._fleet), np.bool_)
            elif claim.bound:
                yield f"it cannot mount the volume of the claim {name}", self._mounting(claim.volume)
            elif claim.selected_node:
                nodes = self._fleet.named([claim.selected_node])
                yield f"the claim {name} is being provisioned for another node", nodes
            else:
                nodes = self._serving((key, claim))
                yield f"no volume for the claim {name} is free or can be made there", nodes
                if not self._provisioner(claim):
                    unprovisioned.append((key, claim))
        if len(unprovisioned) > 1:
            yield "it has too few free volumes for all the pod's claims", self._serving(*unprovisioned)

    def attached(self, pod: Pod) -> Mask | None:
        """The nodes where other pods have mounted a claim of this one that only one node can attach."""
        nodes = [
            node
            for name in pod.claims
            if (claim := self._claim(pod, name)) and not self._modes(claim) & MANY_NODES
            for _, node in self._other_users(pod, name)
        ]
        return self._fleet.named(nodes) if nodes else None

    def provisioning_on(self, pod: Pod) -> str | None:
        """The node for which a volume of the pod is being made, where kube-scheduler keeps its place."""
        claims = (self._claim(pod, name) for name in pod.claims)
        return next(
            (claim.selected_node for claim in claims if claim and claim.selected_node and not claim.bound),
            None,
        )

    def located(self, work: Workload) -> Workload:
        """The work, loading at the shared speed if its weights are on a claim's network volume."""
        if not work.weights_claim or not (claim := self.claims.get((work.namespace, work.weights_claim))):
            return work
        volume = self.volumes.get(("", claim.volume))
        if not (volume.on_network if volume else claim.modes & MANY_NODES):
            return work
        return replace(
            work, model_source="shared", weights_claim=None, inferred=(*work.inferred, "model-source")
        )

    def _claim(self, pod: Pod, name: str) -> Claim | None:
        return self.claims.get((pod.namespace, name)) or pod.scheduling.claim_templates.get(name)

    def _class(self, claim: Claim) -> tuple[str, StorageClass | None]:
        name = claim.storage_class
        if name is None:
            defaults = [
                (each.default_since, key[1])
                for key, each in self.classes.items()
                if each.default_since is not None
            ]
            name = max(defaults)[1] if defaults else ""
        return name, self.classes.get(("", name))

    def _provisioner(self, claim: Claim) -> StorageClass | None:
        found = self._class(claim)[1]
        return found if found and found.provisions else None

    def _modes(self, claim: Claim) -> frozenset[str]:
        """Attaching goes by the volume's modes, which may be more than the claim asked for."""
        return (self.volumes.get(("", claim.volume)) or claim).modes

    def _other_users(self, pod: Pod, name: str) -> list[tuple[str, str]]:
        users = self._users.get((pod.namespace, name), {})
        return [user for uid, user in users.items() if uid != pod.uid]

    def _unknown(self, key: Key, claim: Claim) -> str | None:
        name = key[1]
        if claim.bound and not claim.lost and ("", claim.volume) not in self.volumes:
            return f"the volume {claim.volume} of its claim {name} is not known"
        class_name, found = self._class(claim)
        if not claim.bound and claim.unmade and not found and not self._candidates(key, claim):
            return f"the storage class {class_name or '(the default)'} of its claim {name} is not known"
        return None

    def _unusable(self, pod: Pod, name: str, claim: Claim) -> str | None:
        if claim.lost:
            return f"its claim {name} is being deleted, or has lost its volume"
        if "ReadWriteOncePod" in claim.modes and (users := self._other_users(pod, name)):
            return f"its claim {name} is ReadWriteOncePod, and the pod {users[0][0]} has it"
        if not claim.bound and not claim.unmade:
            found = self._class(claim)[1]
            if claim.volume or not (found and found.binds_late):
                return f"its claim {name} is not bound yet"
        return None

    def _mounting(self, name: str) -> Mask:
        volume = self.volumes["", name]
        zones = {key: volume.labels[key] for key in ZONE_LABELS if key in volume.labels}

        def find() -> Mask:
            nodes = self._eligibility.selected(volume.affinity)
            return nodes & self._eligibility.in_zones(zones) if zones else nodes

        return self._remembered((volume.affinity, *zones.items()), find)

    def _serving(self, *claims: tuple[Key, Claim]) -> Mask:
        """The nodes that have a free volume for each of these claims, or where the class could make one."""

        def find() -> Mask:
            volumes = {
                name: volume for key, claim in claims for name, volume in self._candidates(key, claim).items()
            }
            counts = self._eligibility.count_selecting(each.affinity for each in volumes.values())
            nodes = counts >= len(claims)
            if provisioner := self._provisioner(claims[0][1]):
                nodes |= self._eligibility.selected(provisioner.topology)
            return nodes

        # The pods of a Job have like claims, under names of their own.
        kept = self._unbound_volumes
        return self._remembered(tuple((key in kept and key, repr(claim)) for key, claim in claims), find)

    def _candidates(self, key: Key, claim: Claim) -> dict[str, Volume]:
        """The volumes that an unbound claim could get: the one kept for it, or else any that suits."""
        class_name = self._class(claim)[0]
        kept = self._unbound_volumes.get(key, {})
        return {
            name: volume
            for name, volume in (kept or self._unbound_volumes.get(None, {})).items()
            if (volume.storage_class, volume.volume_mode) == (class_name, claim.volume_mode)
            and volume.size >= claim.size
            and volume.modes >= claim.modes
            and (kept or claim.selector is None or selects(claim.selector, volume.labels))
        }

    @cached_property
    def _unbound_volumes(self) -> dict[Key | None, dict[str, Volume]]:
        """By the claim that each is kept for, if any."""
        found: dict[Key | None, dict[str, Volume]] = {}
        for (_, name), volume in self.volumes.items():
            if volume.available:
                found.setdefault(volume.claim, {})[name] = volume
        return found

    def _remembered(self, key: object, find: Callable[[], Mask]) -> Mask:
        if key not in self._masks:
            if len(self._masks) >= CACHED:
                self._masks.clear()
            self._masks[key] = find()
        return self._masks[key]
