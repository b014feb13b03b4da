"""The GPUs that a pod asks for by claims, or by a resource that a DeviceClass or a flag gives a meaning."""

import re
from typing import NamedTuple

from firstdone.cache.dra.inventory import CACHED_WANTS, DeviceInventory
from firstdone.cache.volumes import Key
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.kube.objects import PodObject
from firstdone.scheduler.settings import Settings
from firstdone.workload.dra.cel import can_follow, meets
from firstdone.workload.dra.claims import ClaimUse, DeviceClaim, DeviceNeed, claim_uses
from firstdone.workload.dra.devices import resource_of
from firstdone.workload.pod import Pod
from firstdone.workload.resources import ANY_GPUS, MOST_GPUS, Ask, gpus_in, pod_requests
from firstdone.workload.workload import Selection

# Tried only at the start of a word, so that a long selector takes linear time.
_DRIVER = re.compile(r"(?<![a-z0-9-])[a-z0-9-]++(?:\.[a-z0-9-]++)+")
# NVIDIA's classes, other than the one that is named for its driver.
_CLASS_DRIVERS = {"mig.nvidia.com": "gpu.nvidia.com", "vfio.gpu.nvidia.com": "gpu.nvidia.com"}


class _GpuNeed(NamedTuple):
    """A request for GPUs, with what its class and the slices say of it."""

    ask: Ask
    claim: str | None


def ask_of(pod: PodObject, inventory: DeviceInventory, settings: Settings, earlier: Ask | None) -> Ask | None:
    """None where the pod's requests say it all. `earlier` stands once a bound pod's claims are gone."""
    requests = {
        name: amount for name, amount in pod_requests(pod.spec).items() if "/" in name and amount >= 1
    }
    plain = gpus_in(requests, settings.is_gpu_resource)
    found: list[_GpuNeed] = []
    caveat = None
    for use in claim_uses(pod):
        claim = _claim_of(use, pod.metadata.namespace, inventory)
        if claim is None:
            if earlier and pod.spec.node_name:
                return earlier
            return _unknown(use, plain)
        asks = [_ask(need, inventory, settings) for need in claim.needs]
        found += [_GpuNeed(ask, use.claim) for ask in asks if ask]
        if not asks:
            caveat = "its claim has admin access, which holds no GPU"
        elif not all(asks):
            caveat = "its claims ask for devices other than GPUs, so a busy node might refuse it"
    if not found:
        ask = _extended(pod, requests, plain, inventory, settings)
        if ask is None and (caveat or plain != gpus_in(requests)):
            ask = Ask(*plain or (GPU_RESOURCE, 0))
        return ask and ask._replace(caveat=ask.caveat or caveat)
    if plain:
        return Ask(*plain, caveat="it asks for GPUs both as a resource and by a claim")
    ask = _together([each.ask for each in found])
    names = [each.claim for each in found]
    ask = ask._replace(caveat=ask.caveat or caveat, claims=tuple(dict.fromkeys(filter(None, names))))
    return _as_allocated(ask if all(names) else ask._replace(claims=()), pod, inventory)


def gpus_wanted(claim: DeviceClaim, inventory: DeviceInventory, settings: Settings) -> list[Ask]:
    return [ask for need in claim.needs if (ask := _ask(need, inventory, settings)) and ask.takes_gpus]


def _claim_of(use: ClaimUse, namespace: str, inventory: DeviceInventory) -> DeviceClaim | None:
    claim = inventory.claims.get((namespace, use.claim or ""))
    return claim or inventory.templates.get((namespace, use.template or ""))


def _unknown(use: ClaimUse, plain: tuple[str, int] | None) -> Ask:
    """Most claims are for a GPU, and to rank one by the nodes' CPUs would be the worse mistake."""
    what = f"ResourceClaimTemplate {use.template}" if use.template else f"ResourceClaim {use.claim}"
    ask = Ask(*plain) if plain else Ask(GPU_RESOURCE, 1, ANY_GPUS, takes_gpus=False)
    return ask._replace(caveat=f"its {what} is not known", settled=False)


def _extended(
    pod: PodObject,
    requests: dict[str, float],
    plain: tuple[str, int] | None,
    inventory: DeviceInventory,
    settings: Settings,
) -> Ask | None:
    """An extended resource that a class serves. kube-scheduler makes a claim for it as it binds the pod."""
    made = pod.status.extended_resource_claim_status
    claims = (made.resource_claim_name,) if made and pod.spec.node_name else ()
    for name, amount in requests.items():
        device_class = inventory.class_serving(name)
        need = DeviceNeed(device_class or "", devices=min(int(amount), MOST_GPUS))
        # Under a device plugin's own name, the GPUs of either will do.
        if device_class and (ask := _ask(need, inventory, settings)) and ask.resource != name:
            return ask._replace(claims=claims, in_place_of=name)
    return Ask(*plain, claims=claims) if plain and claims else None


def _ask(need: DeviceNeed, inventory: DeviceInventory, settings: Settings) -> Ask | None:
    """None if the need is for other devices."""
    if need not in (asks := inventory.asks):
        if len(asks) >= CACHED_WANTS:
            asks.clear()
        asks[need] = _worked_out(need, inventory, settings)
    return asks[need]


def _worked_out(need: DeviceNeed, inventory: DeviceInventory, settings: Settings) -> Ask | None:
    device_class = inventory.classes.get(("", need.device_class))
    of_class = device_class.selectors if device_class else ()
    selectors = of_class + need.selectors
    named = _DRIVER.findall(" ".join([_CLASS_DRIVERS.get(need.device_class, need.device_class), *selectors]))
    drivers = list(filter(settings.is_gpu_driver, named))
    is_followed = device_class is not None and all(map(can_follow, selectors))
    models = [
        model
        for model in inventory.models
        if meets(model, selectors) and (model.driver in drivers or is_followed or not device_class)
    ]
    if not models and not drivers:
        return None
    usual = resource_of(drivers[0], need.device_class.partition(".")[0]) if drivers else None
    resources = sorted({model.resource for model in models})
    resource = usual if usual and (usual in resources or not resources) else resources[0]
    doubt = need.varies or (None if len(resources) < 2 else "could get devices of several kinds")
    if not is_followed:
        unknown = f"has the DeviceClass {need.device_class}, which is not known"
        doubt = "has a selector that firstdone cannot follow" if device_class else unknown
    is_shared = not all(model.exclusive for model in models)
    caveat = doubt or need.demands or ("could get devices that are shared or overlap" if is_shared else None)
    return Ask(
        resource,
        need.devices,
        ANY_GPUS if need.has_other_classes else Selection(selectors, vague=bool(doubt)),
        takes_gpus=not (is_shared or need.has_other_classes),
        caveat=caveat and f"its claim {caveat}",
    )


def _together(asks: list[Ask]) -> Ask:
    first, gpus = asks[0], min(sum(ask.gpus for ask in asks), MOST_GPUS)
    if all(ask._replace(gpus=0) == first._replace(gpus=0) for ask in asks):
        return first._replace(gpus=gpus)
    takes_gpus = all(ask.resource == first.resource and ask.takes_gpus for ask in asks)
    return Ask(first.resource, gpus, ANY_GPUS, takes_gpus, caveat="its claims ask for unlike GPUs")


def _as_allocated(ask: Ask, pod: PodObject, inventory: DeviceInventory) -> Ask:
    """A claim that has its GPUs says how many they are, and leaves a pending pod no choice of node."""
    claims = [inventory.claims.get((pod.metadata.namespace, name)) for name in ask.claims]
    held = [inventory.allocated(claim) for claim in claims if claim and claim.devices]
    if not (gpus := sum(len(models) for _, models in held)):
        return ask
    ask = ask._replace(gpus=gpus) if len(held) == len(claims) else ask
    if pod.spec.node_name:
        return ask
    return ask._replace(takes_gpus=False, node=held[0][0], caveat="its claim already has its GPUs")


class Claimants:
    """The pods that keep their `source`, to be asked again when a claim, a template or a class changes."""

    def __init__(self) -> None:
        self.uids: set[str] = set()
        self._by_name: dict[Key, set[str]] = {}

    def add(self, pod: Pod) -> None:
        if pod.source:
            self.uids.add(pod.uid)
        for key in _names(pod):
            self._by_name.setdefault(key, set()).add(pod.uid)

    def remove(self, pod: Pod) -> None:
        self.uids.discard(pod.uid)
        for key in _names(pod):
            self._by_name[key].remove(pod.uid)
            if not self._by_name[key]:
                del self._by_name[key]

    def naming(self, key: Key) -> set[str]:
        return self._by_name.get(key, set())

    def shares_a_claim(self, pod: Pod) -> bool:
        """With another pending pod, which would take the GPUs for both."""
        uses = claim_uses(pod.source) if pod.source else ()
        return any(self.naming((pod.namespace, use.claim)) - {pod.uid} for use in uses if use.claim)


def _names(pod: Pod) -> set[Key]:
    uses = claim_uses(pod.source) if pod.source else ()
    return {(pod.namespace, name) for use in uses for name in use if name}
