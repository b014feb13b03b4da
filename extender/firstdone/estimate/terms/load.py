"""What comes before the work: pulling images, starting the engine, and loading the weights."""

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.seconds import Source, Term
from firstdone.estimate.speed.engines import engine_named
from firstdone.estimate.speed.rates import NOMINAL_SIZE
from firstdone.estimate.terms.inputs import Inputs
from firstdone.models.names import is_path, known_as
from firstdone.workload.workload import Workload


def seconds(inputs: Inputs) -> Term | None:
    expected, learned = unlearned(inputs), inputs.learned
    if expected is None or learned is None:
        return expected
    factor = learned.load_factor[inputs.rows]
    # A load that was only assumed has been checked, where jobs have run.
    tried = learned.startup.source[inputs.rows] == np.int8(Source.LEARNED)
    checked = tried & ((factor != 1) | (expected.source >= np.int8(Source.ASSUMED)))
    return Term(expected.seconds * factor, np.where(checked, np.int8(Source.LEARNED), expected.source))


def unlearned(inputs: Inputs) -> Term | None:
    """By the nodes' figures alone."""
    work = inputs.work
    if work.model_size is None or work.reuse_server:
        return None
    if work.model_source == "shared":
        per_byte = inputs.hosts.shared_load.at(inputs.rows)
    elif work.model_source == "download":
        per_byte = _downloaded(inputs)
    else:
        per_byte = _from_disk(inputs)
    if work.model_size_guessed:
        # A node with no load speed was known to a pod that gave no size, and a name must not undo that.
        per_byte = Term(per_byte.seconds, np.minimum(per_byte.source, np.int8(Source.ASSUMED)))
    return per_byte.times(work.model_size / work.model_pods)


def per_loader(inputs: Inputs) -> Floats | None:
    """The seconds that each other pod reading the same disk adds to `unlearned`."""
    work, hosts = inputs.work, inputs.hosts
    if work.model_size is None or work.model_source != "node":
        return None
    model, cached = known_as(work.model or "", hosts.fleet.model_sizes.by_name), hosts.fleet.cached_shares
    uncached = 1 - cached.column(model, hosts.size)[inputs.rows] if model in cached.by_name else 1.0
    return hosts.disk_share[inputs.rows] * (uncached * work.model_size / work.model_pods)


def _downloaded(inputs: Inputs) -> Term:
    """Each pod of a model fetches all of it, and loads its share. What was just written is still in RAM."""
    download, warm = inputs.hosts.download.at(inputs.rows), inputs.hosts.warm_load.at(inputs.rows)
    source = np.maximum(download.source, warm.source)
    if not inputs.work.stated("model-source"):
        # Few nodes declare a download speed, and an inferred download must not make the others unknown.
        source = np.maximum(np.minimum(download.source, np.int8(Source.ASSUMED)), warm.source)
    return Term(download.seconds * inputs.work.model_pods + warm.seconds, source)


def _from_disk(inputs: Inputs) -> Term:
    work, hosts, rows = inputs.work, inputs.hosts, inputs.rows
    fleet, model = hosts.fleet, known_as(work.model or "", hosts.fleet.model_sizes.by_name)
    cold = per_byte, source = hosts.cold_load.at(rows)
    if model in fleet.cached_shares.by_name:
        uncached = 1 - fleet.cached_shares.column(model, hosts.size)[rows]
        warm = hosts.warm_load.at(rows)
        per_byte = warm.seconds + uncached * (cold.seconds - warm.seconds)
        source = np.where(uncached == 0, warm.source, cold.source)
    if not model or not hosts.lists_any_models:
        return Term(per_byte, source)
    lacks = np.isnan(fleet.model_sizes.column(model, hosts.size)[rows]) & (
        fleet.trait("lists_all_models")[rows] > 0
    )
    # A name that no probe has seen may be only a label, such as `9b`, for files that every node has.
    # A path may be in the image.
    if model not in fleet.model_sizes.by_name and ("/" not in model or is_path(work.model or "")):
        lacks &= hosts.download.source[rows] == Source.DECLARED
    if not lacks.any():
        return Term(per_byte, source)
    fetched = _downloaded(inputs)
    return Term(
        np.where(lacks, np.maximum(fetched.seconds, per_byte), per_byte),
        np.where(lacks, fetched.source, source),
    )


def pull(inputs: Inputs) -> Term | None:
    """The images that a node lacks. An image's size is known only from a node that has it."""
    hosts, sizes = inputs.hosts, inputs.hosts.fleet.image_sizes
    lacking = [
        np.isnan(sizes.column(image, hosts.size)[inputs.rows]) * next(iter(sizes.by_name[image].values()))
        for image in inputs.work.images
        if image in sizes.by_name
    ]
    if not lacking:
        return None
    download = hosts.download.at(inputs.rows)
    # Few nodes declare a download speed, and that must not make the others unknown.
    return Term(sum(lacking) * download.seconds, np.minimum(download.source, np.int8(Source.ASSUMED)))


def startup(inputs: Inputs) -> Term | None:
    """From the container's start to the first token, apart from loading the weights."""
    if inputs.work.reuse_server:
        return None
    if inputs.learned:
        return inputs.learned.startup.at(inputs.rows)
    declared, typical = inputs.hosts.startup.at(inputs.rows), _typical_startup(inputs.work)
    if not typical and not declared.source.any():
        return None
    fallback = np.int8(Source.PREDICTED if typical else Source.NONE)
    known = declared.source != Source.NONE
    return Term(np.where(known, declared.seconds, typical), np.where(known, declared.source, fallback))


def _typical_startup(work: Workload) -> float:
    engine = engine_named(work.engine)
    if engine.compilation is None or work.flags.eager:
        return engine.startup_seconds
    least, per_byte, most = engine.compilation
    return engine.startup_seconds + min(least + per_byte * (work.model_size or NOMINAL_SIZE), most)
