"""One pod's estimate: what it gets of each node, the formula on that, and whether it fits."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from msgspec.structs import replace

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.estimate.footprint import active_share
from firstdone.estimate.formula import FORMULA, TOKEN_TERMS, terms_of
from firstdone.estimate.hardware.allotment import Allotments
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.estimate.learned.corrections import Speeds
from firstdone.estimate.memory import cannot_run, capacity, doubts
from firstdone.estimate.seconds import ALL_ROWS, Rows, Source, Term
from firstdone.estimate.speed.rates import batch_gain
from firstdone.estimate.terms import load
from firstdone.estimate.terms.inputs import Inputs
from firstdone.estimate.terms.run import pace_on
from firstdone.estimate.totals import Estimates, Tier
from firstdone.models.model_names import size_from_name
from firstdone.models.names import known_as, model_keys
from firstdone.workload.workload import Workload

# Estimates this close to the best are within what a measurement can tell apart.
DEFAULT_TIE = 0.1
# A pod that never ends is ranked on this many tokens: enough that decoding outweighs loading.
DEFAULT_TOKENS = 1_000_000


class Estimator:
    """Estimates work on one fleet, with what has been learned there."""

    def __init__(
        self, fleet: Fleet, *, tie: float = DEFAULT_TIE, default_tokens: float = DEFAULT_TOKENS
    ) -> None:
        self.fleet, self.tie, self.default_tokens = fleet, tie, default_tokens
        self.speeds, self._allotments = Speeds(fleet), Allotments(fleet)

    def estimate(
        self,
        work: Workload,
        *,
        rows: Rows = ALL_ROWS,
        servers: Mapping[int, Workload] | None = None,
        doubts_fit: bool = True,
    ) -> Estimates:
        """`servers` of the pod's model go by row.

        Without `doubts_fit`, no node is ranked last because the model may not fit there.
        """
        inputs = self.inputs(work)._replace(rows=rows)
        if work.reuse_server:
            estimates = self._of_a_caller(inputs, servers or {})
        elif (past := self.speeds.series.past(inputs)) or work.duration:
            estimates = _on_its_own(inputs._replace(past=past))
        else:
            estimates = _on_its_own(inputs._replace(learned=self.speeds.correction(inputs)))
        if doubts_fit and not work.reuse_server:
            self._mark_doubts(estimates, inputs)
        return estimates

    def pace(self, work: Workload) -> tuple[Floats, Ints]:
        """How many times longer any job takes on each node than on the reference card, and the node's tier.

        The ratios rest only on the devices that `work` asks for. Do not write to them.
        """
        cards = self._allotments.of(work)[0]
        ratio, source = pace_on(cards)
        tier = (source == np.int8(Source.GUESSED)).astype(np.intp)
        # A trainer that says nothing of its length may still name its model or its precision.
        if work.bare and (
            found := doubts(_with_model_known(work, self.fleet), cards, ALL_ROWS, ratio, self.tie)
        ):
            tier[found.some], tier[found.grave] = Tier.TIGHT, Tier.SMALL
        return ratio, tier

    def inputs(self, work: Workload) -> Inputs:
        """On every node, with nothing learned."""
        tokens = self.default_tokens if work.tokens is None else work.tokens
        return Inputs(_with_model_known(work, self.fleet), *self._allotments.of(work), tokens=tokens)

    def refuses(self, work: Workload) -> Mask:
        """The nodes on which it must fail, for a fraction of the cost of an estimate."""
        return cannot_run(_with_model_known(work, self.fleet), self._allotments.of(work)[0])

    def _mark_doubts(self, estimates: Estimates, inputs: Inputs) -> None:
        """Where the model may not fit, a term is a guess."""
        found = doubts(inputs.work, inputs.cards, inputs.rows, estimates.total, self.tie)
        if found is None or not estimates.terms:
            return
        unsettled = estimates.fits
        if estimates.experience:
            # A finished job settles the matter for its node, and for any with as much memory.
            tried = ~np.isnan(estimates.experience.jobs)
            enough = np.fmin.reduce(estimates.memory, where=tried, initial=np.inf)
            unsettled = unsettled & ~tried & ~(inputs.cards.memory[inputs.rows] >= enough)
        some, grave = (each & unsettled for each in found)
        name = "load" if "load" in estimates.terms else next(reversed(estimates.terms))
        seconds, source = estimates.terms[name]
        estimates.terms[name] = Term(seconds, np.where(some, np.int8(Source.GUESSED), source))
        estimates.tier[some] = Tier.GUESSED
        estimates.tier[some & ~np.isnan(estimates.memory)] = Tier.TIGHT
        estimates.tier[grave] = Tier.SMALL

    def _of_a_caller(self, inputs: Inputs, servers: Mapping[int, Workload]) -> Estimates:
        fits = np.isin(np.arange(len(self.fleet)), list(servers))[inputs.rows]
        terms = terms_of(inputs, (name for name in FORMULA if name not in TOKEN_TERMS))
        terms |= _served_terms(inputs, servers, self._allotments)
        nodes = len(fits)
        return Estimates(
            inputs.work, terms, _sum(terms, nodes), fits, np.full(nodes, np.nan), _tiers(terms, nodes)
        )


def _with_model_known(work: Workload, fleet: Fleet) -> Workload:
    """Fills in what a pod leaves unsaid of its model: from any node's probe, or else from its name."""
    if not work.model:
        return work
    key = known_as(work.model, fleet.model_sizes.by_name)
    named = size_from_name(work.model, work.engine, work.flags.stored_bits)
    if not work.size_is_sure and key in fleet.model_sizes.by_name:
        work = _sized(work, float(np.nanmax(fleet.model_sizes.column(key, len(fleet)))), guessed=False)
    elif named and work.model_size is None:
        work = _sized(work, named.bytes, guessed=True)

    stored = fleet.shaped(key)
    if stored and stored.shape:
        work = replace(work, model_shape=work.model_shape or stored.shape)
    # Experts are the same share of the weights at any precision.
    if stored and stored.shape and stored.shape.active_bytes:
        active = stored.shape.active_bytes / stored.bytes
    else:
        active = named.active_bytes / named.bytes if named and named.active_bytes else 1
    if work.active_size or not work.model_size or active >= 1:
        return work
    return replace(work, active_size=work.model_size * active, inferred=(*work.inferred, "active-size"))


def _sized(work: Workload, size: float, *, guessed: bool) -> Workload:
    inferred = (*work.inferred, "model-size") if work.stated("model-size") else work.inferred
    return replace(work, model_size=size, model_size_guessed=guessed, inferred=inferred)


def _served_terms(inputs: Inputs, servers: Mapping[int, Workload], allotments: Allotments) -> dict[str, Term]:
    """A caller's tokens run on its server's GPUs and engine. A node with no server has no seconds."""
    work, fleet = inputs.work, inputs.hosts.fleet
    alike: dict[Workload, list[int]] = {}
    for row, server in servers.items():
        same_model = not server.model or bool({*model_keys(server.model)} & {*model_keys(work.model or "")})
        # A server's own figures outrank what was inferred for its caller.
        sized = server if same_model and server.model_size and not work.size_is_sure else work
        active = (work.stated("active-size") and work.active_size) or (same_model and server.active_size)
        served = replace(
            work,
            model_size=sized.model_size,
            model_size_guessed=sized.model_size_guessed,
            active_size=active or (work.active_size and (sized.model_size or 0) * active_share(work)),
            flags=server.flags,
            gpu_memory_needed=server.gpu_memory_needed if same_model else None,
            model_pods=server.model_pods,
            engine=work.engine or server.engine,
            # A server that asks for no GPU may still use one, where nothing allots them.
            gpus=server.gpus or int(fleet.trait("has_gpu")[row]),
            gpu_resource=server.gpu_resource,
            multi_gpu=server.multi_gpu,
        )
        alike.setdefault(served, []).append(row)
    terms: dict[str, Term] = {}
    for served, rows in alike.items():
        on_server = Inputs(served, *allotments.of(served), rows=np.array(rows), tokens=inputs.tokens)
        for name, term in terms_of(on_server, TOKEN_TERMS).items():
            whole = terms.setdefault(name, Term(np.zeros(len(fleet)), np.zeros(len(fleet), np.int8)))
            whole.seconds[rows], whole.source[rows] = term
    return {name: terms[name].at(inputs.rows) for name in TOKEN_TERMS if name in terms}


def _on_its_own(inputs: Inputs) -> Estimates:
    work, rows, learned = inputs.work, inputs.rows, inputs.learned
    terms, memory = terms_of(inputs), capacity(work, inputs.cards, rows)
    taught, unlearned = learned or inputs.past, load.unlearned(inputs) if learned else terms.get("load")
    slowing = load.per_loader(inputs) if "load" in terms else None
    is_capped = work.concurrency > 1 and not work.stated("concurrency") and "decode" in terms and not learned
    return Estimates(
        work,
        terms,
        total=_sum(terms, len(memory)),
        fits=~cannot_run(work, inputs.cards, rows) if work.gpus else np.ones(len(memory), np.bool_),
        memory=memory,
        tier=_tiers(terms, len(memory)),
        experience=taught.experience.at(rows) if taught else None,
        unlearned_load=unlearned.seconds if unlearned else None,
        batch_gain=partial(batch_gain, work, inputs.cards, rows) if is_capped else None,
        per_loader=slowing * learned.load_factor[rows] if learned and slowing is not None else slowing,
        unlearned_per_loader=slowing,
    )


def _sum(terms: Mapping[str, Term], nodes: int) -> Floats:
    return sum((term.seconds for term in terms.values()), np.zeros(nodes))


def _tiers(terms: Mapping[str, Term], nodes: int) -> Ints:
    guessed = np.zeros(nodes, np.bool_)
    for term in terms.values():
        guessed |= term.source == np.int8(Source.GUESSED)
    return guessed.astype(np.intp)
