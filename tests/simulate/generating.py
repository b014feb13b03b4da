"""Made-up fleets and job lists, to check the planner on more than one kind of workload."""

from dataclasses import replace

import numpy as np

from firstdone.kube.keys import GPU_RESOURCE
from firstdone.scheduler.settings import Settings
from firstdone.simulate.joblist import Submission
from firstdone.simulate.scenario import build_scenario
from firstdone.workload.annotations import Declared
from firstdone.workload.node import Node
from firstdone.workload.workload import Workload

SIZES = {"small": 5e9, "large": 18e9}
STARTUP = 5


def fleet(random, *, nodes, gpus, alike):
    return [_node(f"node-{n:04}", np.random.default_rng(0) if alike else random, gpus) for n in range(nodes)]


def _node(name, random, gpus):
    """Speeds differ threefold and disks tenfold, independently."""
    decode = random.uniform(50, 150)
    declared = Declared(
        gpu_memory=random.choice([12, 24, 48, 80]) * 2**30,
        cold_load_speed=random.choice([0.3e9, 0.8e9, 2e9, 3.5e9]),
        startup_time=STARTUP,
        decode_speed={"small": decode, "large": decode * random.uniform(0.3, 0.45)},
        prefill_speed={"": decode * random.uniform(30, 60)},
    )
    return Node(name=name, declared=declared, allocatable={GPU_RESOURCE: random.choice(gpus)})


def scenario(seed, *, jobs=600, nodes=12, node_gpus=(1,), job_gpus=(1,), load=0.5, burst=60, alike=False):
    """Jobs come in bursts of about `burst`, or one by one if that is 1, and keep `load` of the GPUs busy."""
    random = np.random.default_rng(seed)
    machines = fleet(random, nodes=nodes, gpus=node_gpus, alike=alike)
    models = random.choice(list(SIZES), jobs, p=[0.7, 0.3]).tolist()
    tokens = random.lognormal(8.2, 1.3, jobs).round()
    gpus = random.choice(job_gpus, jobs)

    seconds = STARTUP + np.array([SIZES[model] for model in models]) * (1 / 1e9 + tokens / 4e11)
    span = (seconds * gpus).sum() / sum(node.allocatable[GPU_RESOURCE] for node in machines) / load
    bursts = random.uniform(0, span, max(1, jobs // burst))
    arrivals = (bursts if burst == 1 else random.choice(bursts, jobs)) + random.exponential(120, jobs)
    submissions = [
        Submission(
            name=f"job-{n}",
            arrival=float(arrivals[n]),
            work=Workload(
                model=models[n],
                model_size=SIZES[models[n]],
                tokens=tokens[n],
                prompt_tokens=tokens[n] * 5,
                gpus=int(gpus[n]),
            ),
            actual_tokens=tokens[n] * random.lognormal(0, 0.3),
        )
        for n in range(jobs)
    ]
    return build_scenario(machines, submissions, Settings())


def stretched(scenario, factor):
    """The same, with every time this many times longer."""

    def stretch(job):
        pod, times = job.pod, job.pod.times()
        times = times._replace(seconds=times.seconds * factor)
        pod = replace(pod, created=pod.created * factor, least=pod.least * factor, times=lambda: times)
        return job._replace(pod=pod, actual=job.actual * factor)

    return replace(scenario, jobs=[stretch(job) for job in scenario.jobs])


# How far declared tokens are from the truth: the sigma of a log-normal. A small case's seed picks one.
ERRORS = {"exact": 0, "wrong by sigma 0.3": 0.3, "wrong by sigma 1": 1}


def small_case(seed):
    """Up to 5 nodes and 40 jobs, drawn from far more shapes than any one cluster has."""
    random = np.random.default_rng(seed)
    widths = [(1,), (1, 2), (1, 2, 4, 8), (8,)][random.integers(4)]
    spread = random.choice([0, 0.3, 1])
    machines = [
        Node(
            name=f"node-{n}",
            allocatable={GPU_RESOURCE: random.choice(widths)},
            declared=Declared(
                gpu_memory=random.choice([24e9, 80e9]) if n else 80e9,
                cold_load_speed=random.choice([0.5e9, 3e9]),
                decode_speed={"": 100 * random.lognormal(0, spread)},
            ),
        )
        for n in range(random.integers(1, 6))
    ]
    offers = [int(node.allocatable[GPU_RESOURCE]) for node in machines]
    count = random.integers(3, 41)
    sizes = [size for size in (1, 1, 2, 4, 8) if size <= max(offers)]
    gpus = np.where(random.random(count) < random.choice([0, 0.2, 0.7]), random.choice(sizes, count), 1)
    # Jobs of about a minute, of ten minutes or of hours, and alike or not.
    seconds = random.choice([60, 600, 10_000]) * random.lognormal(0, random.choice([0.1, 1, 2]), count)
    span = (seconds * gpus).sum() / sum(offers) / random.choice([0.4, 0.9, 2, 100])
    arrivals = (
        np.sort(random.uniform(0, span, count)) if random.random() < 0.7 else np.linspace(0, span, count)
    )
    priorities = random.integers(random.choice([1, 1, 3]), size=count)
    errors = random.lognormal(0, list(ERRORS.values())[seed % len(ERRORS)], count)
    submissions = [
        Submission(
            name=str(n),
            arrival=float(arrivals[n]),
            priority=int(priorities[n]),
            work=Workload(
                model_size=random.choice([5e9, 5e9, 40e9]), tokens=100 * seconds[n], gpus=int(gpus[n])
            ),
            actual_tokens=100 * seconds[n] * errors[n],
        )
        for n in range(count)
    ]
    return build_scenario(machines, submissions, Settings())
