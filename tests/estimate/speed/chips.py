import numpy as np

from firstdone.estimate.hardware.chip import Chip, describe_chip
from firstdone.workload.workload import Workload


def gpu(name=None, **figures):
    return describe_chip(kind="cuda", name=name, **figures)


def speeds(predict, *chips, model_size=14e9, **work):
    """Tokens a second on each chip."""
    return 1 / predict(Workload(model_size=model_size, **work), Chip(*np.array(chips).T))


def speed(predict, chip, **work):
    return speeds(predict, chip, **work)[0]
