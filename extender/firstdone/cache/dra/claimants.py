"""The pods whose GPUs must be worked out again when a claim, a template or a class changes."""

from firstdone.cache.volumes import Key
from firstdone.workload.dra.claims import claim_uses
from firstdone.workload.pod import Pod


class Claimants:
    """Those that still keep their `source`, by uid and by the claims and templates that they name."""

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
