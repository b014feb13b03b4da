"""A made-up working day of a lab with four teams. Every assumption is here, and times are in hours."""

import csv
import json
from typing import NamedTuple

import numpy as np

from firstdone.demo.lab import Job
from tests.builders import node, pod, snapshot_of

# By node: its label `nvidia.com/gpu.product`, and its GPUs. Every job fits every card.
FLEET = {
    "h100": ("NVIDIA-H100-80GB-HBM3", 8),
    "a100": ("NVIDIA-A100-SXM4-80GB", 8),
    "l40s-1": ("NVIDIA-L40S", 4),
    "l40s-2": ("NVIDIA-L40S", 4),
    "v100": ("Tesla-V100-SXM2-32GB", 8),
    "a10-1": ("NVIDIA-A10", 4),
    "a10-2": ("NVIDIA-A10", 4),
}
# Jobs arrive at random for this long, and ask for this share of what the fleet could do meanwhile.
HOURS, LOAD = 10, 0.8
# Lengths are on an A100. A cluster's time limit cuts off the longest.
SHORTEST_H, LONGEST_H = 0.2, 3.0
# The sigma of the logarithm of a program's true speed on a card over the catalogue's.
SPEED_SIGMA = 0.2
# These jobs crash, at a random moment in the first half of their run.
CRASHES = 0.08
# At this hour, one team submits so many more trials at once.
FLOOD_TEAM, FLOOD_HOUR, FLOOD_JOBS = "vision", 2, 120


class Habit(NamedTuple):
    """How a team works. Each asks for a quarter of the load."""

    # None if no two of its jobs run the same script.
    programs: int | None
    gpus: tuple[int, ...]
    # The fewest and most jobs that it submits at once.
    together: tuple[int, int]
    median_h: float
    # Sigmas of log lengths: between its programs, between submissions of one, and within a submission.
    sigmas: tuple[float, float, float]


TEAMS = {
    # Sweeps of like trials.
    "vision": Habit(3, (1,), (6, 12), 0.75, (0.4, 0.2, 0.1)),
    # Long fine-tunes on several GPUs.
    "language": Habit(2, (2, 4), (1, 1), 1.5, (0.3, 0.4, 0)),
    # A stream of short evaluations.
    "speech": Habit(4, (1,), (1, 3), 0.4, (0.4, 0.2, 0.2)),
    # One-off experiments, which nothing foretells.
    "robotics": Habit(None, (1, 1, 2), (1, 1), 0.8, (0.9, 0, 0)),
}


def make_nodes(fleet=FLEET, **options):
    label = "nvidia.com/gpu.product"
    return [
        node(name, gpus=gpus, cpu=str(12 * gpus), labels={label: card}, **options)
        for name, (card, gpus) in fleet.items()
    ]


def make_day(seed, *, flood, hour_s=3600, fleet=FLEET):
    """The jobs in order of arrival. A flood adds some, and changes no other."""
    cache = snapshot_of(*make_nodes(fleet), pod("any", duration="1h"))
    by_row, _ = cache.estimator.pace(next(iter(cache.pending.values())).work)
    pace = {card: float(by_row[cache.fleet.rows[name]]) for name, (card, _) in fleet.items()}
    wanted = LOAD * HOURS * sum(gpus / pace[card] for card, gpus in fleet.values()) / len(TEAMS)
    jobs = []
    for number, name in enumerate(TEAMS):
        team = _Team(name, np.random.default_rng([seed, number]), fleet, pace, hour_s)
        while team.asked < wanted:
            team.submit(team.random.uniform(0, HOURS), team.random.integers(*team.together, endpoint=True))
        if flood and name == FLOOD_TEAM:
            team.submit(FLOOD_HOUR, FLOOD_JOBS)
        jobs += team.jobs
    return sorted(jobs, key=lambda job: job.arrives)


def write_day(folder, jobs):
    """The fleet and the job list, for `simulate`. It takes a job that crashes for a short one."""
    fleet, job_list = folder / "fleet.json", folder / "jobs.csv"
    fleet.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": make_nodes()}))
    with job_list.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["name", "namespace", "arrival_s", "gpus", "image", "command", "actual_duration"])
        for team, name, command, gpus, arrives, seconds, _ in jobs:
            by_card = {on.partition("-")[0]: each for on, each in seconds.items()}
            durations = ", ".join(f"{card}={each:.0f}s" for card, each in by_card.items())
            writer.writerow([name, team, round(arrives), gpus, team, command, durations])
    return fleet, job_list


class _Team:
    def __init__(self, name, random, fleet, pace, hour_s):
        self.random, self.together, self.jobs, self.asked = random, TEAMS[name].together, [], 0.0
        self._name, self._fleet, self._pace, self._hour_s = name, fleet, pace, hour_s
        self._programs = {}

    def submit(self, hour, count):
        habit, random = TEAMS[self._name], self.random
        program = random.integers(habit.programs) if habit.programs else len(self._programs)
        if program not in self._programs:
            speeds = {card: pace * random.lognormal(0, SPEED_SIGMA) for card, pace in self._pace.items()}
            self._programs[program] = habit.median_h * random.lognormal(0, habit.sigmas[0]), speeds
        usual, pace = self._programs[program]
        usual, gpus = usual * random.lognormal(0, habit.sigmas[1]), int(random.choice(habit.gpus))
        for _ in range(count):
            hours = np.clip(usual * random.lognormal(0, habit.sigmas[2]), SHORTEST_H, LONGEST_H)
            crashes = random.random() < CRASHES
            hours *= random.uniform(0.1, 0.5) if crashes else 1
            self.asked += hours * gpus
            seconds = {on: hours * pace[card] * self._hour_s for on, (card, _) in self._fleet.items()}
            name, command = (
                f"{self._name}-{len(self.jobs)}",
                f"python task_{program}.py --seed {len(self.jobs)}",
            )
            self.jobs.append(Job(self._name, name, command, gpus, hour * self._hour_s, seconds, int(crashes)))
