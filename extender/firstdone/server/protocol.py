"""kube-scheduler's extender protocol. Thousands of names pass through here for each pod."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec

from firstdone.kube.objects import PodObject
from firstdone.server.names import Names

# 5,000 whole Nodes, with their images and managed fields, come to about 75 MB.
LARGEST_BODY = 128 * 2**20
# The API server takes no larger object.
LARGEST_POD = 3 * 2**20
# A pod, and the uids of the victims on 500 nodes, which is as many as kube-scheduler tries.
LARGEST_PREEMPTION = 8 * 2**20
# Ten times the largest cluster that Kubernetes supports.
MOST_NODES = 50_000
NO_SCORES = b"[]"

_NULL = msgspec.Raw(b"null")


class BadRequestError(ValueError):
    """The body is not one that kube-scheduler would send."""


class _NodeList(msgspec.Struct):
    """Whole Nodes, left undecoded."""

    items: msgspec.Raw = _NULL


class _NodeMeta(msgspec.Struct):
    """All that is read of a whole Node's metadata."""

    name: str


class _NamedNode(msgspec.Struct):
    """All that is read of a whole Node."""

    metadata: _NodeMeta


class _Args(msgspec.Struct, rename="pascal"):
    """kube-scheduler's ExtenderArgs."""

    pod: msgspec.Raw
    nodes: _NodeList | None = None
    node_names: msgspec.Raw = _NULL


class _Victims(msgspec.Struct, rename="pascal"):
    """kube-scheduler's ExtenderPreemptionArgs."""

    pod: PodObject
    node_name_to_meta_victims: dict[str, msgspec.Raw] | None = None


class _Victim(msgspec.Struct):
    """kube-scheduler's MetaPod."""

    uid: str = msgspec.field(name="UID")


class _NodeVictims(msgspec.Struct, rename="pascal"):
    """kube-scheduler's MetaVictims: the pods that it would evict from one node."""

    pods: list[_Victim] | None = None


class Call(msgspec.Struct):
    """A request to filter or prioritize."""

    pod: PodObject
    names: Names
    # The whole Nodes, where the scheduler sent those and so expects them back.
    nodes: list[msgspec.Raw] | None
    body: bytes
    raw_pod: msgspec.Raw
    raw_names: msgspec.Raw


def _decode(body: bytes | msgspec.Raw, schema: Any) -> Any:
    with _refusing_malformed():
        return msgspec.json.decode(body, type=schema)


@contextmanager
def _refusing_malformed() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise BadRequestError(f"not a request from kube-scheduler: {error}") from None


def read_call(body: bytes, last: Call | None) -> Call:
    """Prioritize repeats much of the filter before it, so what `last` has already is taken from there."""
    if last and last.body == body:
        return last
    args: _Args = _decode(body, _Args)
    if len(args.pod) > LARGEST_POD:
        raise BadRequestError(f"the pod is over the limit of {LARGEST_POD // 2**20} MiB")
    pod = last.pod if last and last.raw_pod == args.pod else _decode(args.pod, PodObject)
    nodes = None
    if args.node_names == _NULL:
        if args.nodes is None:
            raise BadRequestError("the request has neither NodeNames nor Nodes")
        # Decoding the names first stops at once on a body of anything but nodes.
        named = _decode(_counted(args.nodes.items, b'"metadata"'), list[_NamedNode] | None) or []
        names = Names.of([node.metadata.name for node in named])
        nodes = _decode(args.nodes.items, list[msgspec.Raw] | None) or []
    elif last and last.raw_names == args.node_names:
        names = last.names
    else:
        with _refusing_malformed():
            names = Names.read(_counted(args.node_names, b","))
    return Call(pod, names, nodes, body, args.pod, args.node_names)


def _counted(array: msgspec.Raw, once_a_node: bytes) -> bytes:
    """Counted before it is decoded, since many tiny entries would take ten times the body's size."""
    text = bytes(array)
    if len(text) > 2 * MOST_NODES and text.count(once_a_node) > MOST_NODES:
        raise BadRequestError(f"the request is over the limit of {MOST_NODES:,} nodes")
    return text


def filter_reply(
    *,
    names: bytes = b"null",
    nodes: list[msgspec.Raw] | None = None,
    refused: Mapping[str, str],
    full: Mapping[str, str],
) -> bytes:
    """`names` is JSON. The nodes that are `refused` are closed to preemption, and the `full` are not."""
    return msgspec.json.encode(
        {
            "Nodes": None if nodes is None else {"metadata": {}, "items": nodes},
            "NodeNames": msgspec.Raw(names),
            "FailedNodes": full,
            "FailedAndUnresolvableNodes": refused,
            "Error": "",
        }
    )


def passing_all(call: Call) -> bytes:
    if call.nodes is None:
        return filter_reply(names=call.names.encoded, refused={}, full={})
    return filter_reply(nodes=call.nodes, refused={}, full={})


def read_victims(body: bytes) -> tuple[PodObject, dict[str, msgspec.Raw]]:
    if len(body) > LARGEST_PREEMPTION:
        raise BadRequestError(f"the request is over the limit of {LARGEST_PREEMPTION // 2**20} MiB")
    args: _Victims = _decode(body, _Victims)
    if args.node_name_to_meta_victims is None:
        raise BadRequestError("preempt needs NodeNameToMetaVictims: set nodeCacheCapable")
    return args.pod, args.node_name_to_meta_victims


def victim_uids(victims: Mapping[str, msgspec.Raw]) -> dict[str, list[str]]:
    return {name: [pod.uid for pod in _decode(raw, _NodeVictims).pods or ()] for name, raw in victims.items()}


def victims_reply(victims: dict[str, msgspec.Raw]) -> bytes:
    return msgspec.json.encode({"NodeNameToMetaVictims": victims})
