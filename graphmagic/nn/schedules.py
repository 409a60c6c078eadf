"""Lists of learning rates, with one for each step."""

import itertools
import math
from collections.abc import Sequence


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Each rate holds until the step of its milestone."""
    counts = [end - start for start, end in itertools.pairwise([0, *milestone])]
    if len(counts) != len(learning_rates) or min(counts, default=0) < 1:
        raise ValueError("there must be one milestone for each learning rate, and they must rise from 1")
    return [rate for rate, count in zip(learning_rates, counts, strict=True) for _ in range(count)]


def exponential_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """The rate is multiplied by `decay_rate` in each `decay_epoch` epochs: at their end if it `is_stair`."""
    epochs = (step // step_per_epoch for step in range(total_step))
    return [learning_rate * decay_rate ** (each // decay_epoch if is_stair else each / decay_epoch) for each in epochs]


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    """The rate falls along half a cosine in `decay_epoch` epochs."""
    shares = (min(step // step_per_epoch / decay_epoch, 1) for step in range(total_step))
    return [min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * share)) / 2 for share in shares]
