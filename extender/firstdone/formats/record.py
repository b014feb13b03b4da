"""The `estimate` annotation: what the extender expected of a pod on the node it went to."""

from typing import Annotated

import msgspec

from firstdone.formats.versions import decode_versioned

RECORD_VERSION = 1

# Bounded, since anyone who may edit the pod may edit this.
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e100)]


class RecordedTerm(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One term of the estimate on the pod's node."""

    seconds: Seconds
    source: str


class Rival(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A node that the pod could have had instead."""

    node: str
    total_s: Seconds


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What was expected of a pod when it was placed."""

    version: int
    node: str
    mode: str
    total_s: Seconds
    low_s: Seconds
    high_s: Seconds
    terms: dict[str, RecordedTerm]
    # The fastest of the other nodes that were on offer.
    runner_up: Rival | None = None
    # The node that firstdone would have chosen, where it did not choose: in shadow mode.
    preferred: str | None = None
    held_s: Seconds = 0
    # Why the plan could not hold it, as a `reason` of `firstdone_unplanned_pods`.
    unplanned: str | None = None
    # Annotations that were absent, and the values read from the command line or a probe in their place.
    inferred: dict[str, str] = {}
    # The load by the node's figures alone, where that is not the one in `terms`.
    unlearned_load_s: Seconds | None = None


def read_record(text: str) -> Record:
    return decode_versioned(text, Record, version=RECORD_VERSION)
