"""The `estimate` annotation: what the extender expected of a pod on the node it went to."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from firstdone.formats.settings import MODES
from firstdone.formats.versions import UnreadableError, decode_versioned

RECORD_VERSION = 1
# Anyone who may edit a pod may edit its record, so each part is bounded, or is a word that a release writes.
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Name = Annotated[str, msgspec.Meta(max_length=256, pattern=r"^[^\x00-\x1f\x7f-\x9f]*\Z")]
TermName = Annotated[str, msgspec.Meta(pattern=r"^[a-z]{1,16}\Z")]
SOURCES = {"none", "declared", "measured", "learned", "predicted", "carried", "borrowed", "assumed"}
SOURCES |= {"guessed", "cpu-only"}
CAUSES = {"no-annotations", "no-tokens", "series", "restart-policy", "server", "no-gpu", "gated", "gang"}
CAUSES |= {"pod-affinity", "host-port", "resource-claim", "volume", "rights", "preemption"}
CAUSES |= {"inferred-model", "max-wait"}


class RecordedTerm(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One term of the estimate on the pod's node."""

    seconds: Seconds
    source: str


class Rival(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A node that the pod could have had instead."""

    node: Name
    total_s: Seconds


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What was expected of a pod when it was placed."""

    version: int
    node: Name
    mode: str
    total_s: Seconds
    low_s: Seconds
    high_s: Seconds
    terms: Annotated[dict[TermName, RecordedTerm], msgspec.Meta(max_length=16)]
    # The fastest of the other nodes that were on offer.
    runner_up: Rival | None = None
    # The node that firstdone would have chosen, where it did not choose: in shadow mode.
    preferred: Name | None = None
    held_s: Seconds = 0
    # Why the plan could not hold it, as a `reason` of `firstdone_unplanned_pods`.
    unplanned: str | None = None
    # Annotations that were absent, and the values read from the command line or a probe in their place.
    inferred: Annotated[dict[Name, Name], msgspec.Meta(max_length=64)] = {}
    # The load by the node's figures alone, where that is not the one in `terms`.
    unlearned_load_s: Seconds | None = None


def read_record(text: str) -> Record:
    record = decode_versioned(text, Record, version=RECORD_VERSION)
    sources = {term.source for term in record.terms.values()}
    if not (record.mode in MODES and sources <= SOURCES):
        raise UnreadableError("it names a mode or a source that firstdone does not have")
    if record.low_s > record.high_s:
        raise UnreadableError("its range ends before it begins")
    # A later release may have more causes.
    return record if record.unplanned in CAUSES else replace(record, unplanned=None)
