"""A mean completion time that no schedule can beat, even one that knows every arrival and run time.

Put a price on each node's time, and let every job choose its cheapest node and start as if it were alone.
A real schedule pays for each moment at most once, so the jobs' costs less the price of all the time there
is cannot exceed its total. That holds for any prices; raising them where jobs collide makes it tight.
"""

import numpy as np

STEP_SECONDS = 10.0
# Later starts than this are charged their wait and no price, which only loosens the bound.
STEPS_AHEAD = 500
PATIENCE = 8


def lowest_mean(scenario, *, reached, rounds=250):
    """For one-GPU jobs on one-GPU nodes. `reached` is the mean of some real schedule."""
    assert scenario.gpus.max() == 1
    arrivals = np.array([task.pod.created for task in scenario.jobs])
    seconds = np.array(
        [np.where(scenario.start.nodes(task.pod.reach), task.actual, np.inf) for task in scenario.jobs]
    )
    longest = seconds[np.isfinite(seconds)].max()
    edges = np.arange(0, arrivals.max() + longest + (STEPS_AHEAD + 3) * STEP_SECONDS, STEP_SECONDS)
    prices = np.zeros((len(scenario.nodes), len(edges) - 1))
    direction = np.zeros_like(prices)
    best, pace, stalled = 0.0, 1.0, 0
    for _ in range(rounds):
        costs, use = _choose_alone(arrivals, seconds, prices, edges)
        bound = costs.sum() - prices.sum()
        best, stalled = max(best, bound), 0 if bound > best else stalled + 1
        if stalled == PATIENCE:
            pace, stalled = pace * 0.7, 0
        direction = 0.9 * direction + 0.1 * (use - 1)
        direction[(prices == 0) & (direction < 0)] = 0
        gap = reached * len(arrivals) - best
        prices = np.maximum(prices + 0.1 * pace * gap / max((direction**2).sum(), 1) * direction, 0)
    return best / len(arrivals)


def _choose_alone(arrivals, seconds, prices, edges):
    """Each job's lowest completion time plus price, and how many jobs then use each step of each node."""
    jobs = np.arange(len(arrivals))
    costs, rows, starts = np.full(len(jobs), np.inf), np.zeros(len(jobs), int), arrivals.copy()
    first = (arrivals // STEP_SECONDS).astype(int) + 1
    window = np.lib.stride_tricks.sliding_window_view
    for row, price in enumerate(prices):
        paid = np.concatenate([[0], price.cumsum()])
        ahead, price_ahead = window(paid, STEPS_AHEAD), window(price, STEPS_AHEAD)
        run = np.nan_to_num(seconds[:, row], posinf=0)
        whole, part = (run // STEP_SECONDS).astype(int), run % STEP_SECONDS
        share = (part / STEP_SECONDS)[:, None]
        waits = (edges[first] - arrivals)[:, None] + edges[:STEPS_AHEAD]
        # The cost is linear between the starts at which the run begins or ends on an edge.
        across = ahead[first + whole] - ahead[first] + waits
        begins = across + share * price_ahead[first + whole]
        ends = across + share * price_ahead[first - 1] - part[:, None]
        ends[waits[:, 0] < part, 0] = np.inf
        at_once = np.interp(arrivals + run, edges, paid) - np.interp(arrivals, edges, paid)
        begin, end = begins.argmin(1), ends.argmin(1)
        last = waits[:, -1] - part
        for cost, wait in [
            (at_once, 0),
            (begins[jobs, begin], waits[jobs, begin]),
            (ends[jobs, end], waits[jobs, end] - part),
            (last, last),
        ]:
            better = cost + seconds[:, row] < costs
            costs[better] = (cost + seconds[:, row])[better]
            rows[better], starts[better] = row, (arrivals + wait)[better]

    use = np.zeros_like(prices)
    for row, start, run in zip(rows, starts, seconds[jobs, rows], strict=True):
        steps = slice(int(start // STEP_SECONDS), int((start + run) // STEP_SECONDS) + 1)
        overlap = np.minimum(edges[1:][steps], start + run) - np.maximum(edges[:-1][steps], start)
        use[row, steps] += overlap / STEP_SECONDS
    return costs, use
