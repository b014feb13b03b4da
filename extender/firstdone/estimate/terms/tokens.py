"""Reading the prompts, and then generating the tokens or training on them."""

from firstdone.estimate.seconds import Term
from firstdone.estimate.speed.rates import prefill_rate, token_rate
from firstdone.estimate.terms.inputs import Inputs


def prefill(inputs: Inputs) -> Term | None:
    work, rows, learned = inputs.work, inputs.rows, inputs.learned
    if not work.prompt_tokens:
        return None
    rate = learned.prompt_token.at(rows) if learned else prefill_rate(work, inputs.cards, rows)
    return rate.times(work.prompt_tokens)


def decode(inputs: Inputs) -> Term | None:
    return None if inputs.work.trains else _on_tokens(inputs)


def train(inputs: Inputs) -> Term | None:
    return _on_tokens(inputs) if inputs.work.trains else None


def _on_tokens(inputs: Inputs) -> Term | None:
    work, rows, learned = inputs.work, inputs.rows, inputs.learned
    if not inputs.tokens:
        return None
    return (learned.token.at(rows) if learned else token_rate(work, inputs.cards, rows)).times(inputs.tokens)
