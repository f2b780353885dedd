"""One training step of a torch model, and the schedule that sets its size."""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lexpack.models.neural.checkpoint import Parts
from lexpack.models.neural.network import Network, arrays_of, load_arrays


@dataclass(frozen=True)
class Schedule:
    """How a network is trained, with AdamW.

    Attributes:
        warm_up: the share of all steps over which the rate rises, before it falls to zero in a
            straight line. None keeps the rate constant.
        clip: the gradient is scaled down to this norm, if one is given.
        smoothing: how much of a single label's weight is spread over the others.
        average: whether dev scores, and training keeps, a running average of the weights that
            spans about the last tenth of the steps.
        bucket: whether a batch holds rows of like length, for networks that pay for padding.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    warm_up: float | None = None
    clip: float | None = None
    smoothing: float = 0.0
    average: bool = False
    bucket: bool = False

    def rate(self, step: int, steps: int) -> float:
        """Return the learning rate once `step` of all `steps` have been taken."""
        if self.warm_up is None:
            return self.learning_rate
        rising = math.ceil(self.warm_up * steps)
        return self.learning_rate * min((step + 1) / rising, (steps - step) / (steps - rising + 1))


def total_loss(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """Return the sum of the rows' losses. Several labels a row come as a matrix."""
    if labels.ndim == 2:
        return functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
    return functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing)


class Learner:
    """A network with its optimiser and its average: all that a step changes.

    Attributes:
        judged: the network to score and keep, which is the average if there is one.
    """

    def __init__(self, network: Network, schedule: Schedule) -> None:
        self.network, self.schedule = network, schedule
        self.judged = copy.deepcopy(network) if schedule.average else network
        self.optimizer = torch.optim.AdamW(network.parameter_groups(), fused=True)

    def learn(self, batch: dict[str, Tensor], step: int, steps: int) -> None:
        """Take the step that follows `step` of all `steps`."""
        network, schedule = self.network.train(), self.schedule
        for group in self.optimizer.param_groups:
            group["lr"] = schedule.rate(step, steps) * group.get("scale", 1)
        logits = network(batch)
        torch.autograd.backward(
            total_loss(logits, batch["labels"], schedule.smoothing) / len(logits)
        )
        if schedule.clip is not None:
            torch.nn.utils.clip_grad_norm_(network.parameters(), schedule.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        if schedule.average:
            for mean, latest in zip(self.judged.parameters(), network.parameters(), strict=True):
                mean.detach().lerp_(latest.detach(), 10 / (step + 10))

    def parts(self) -> Parts:
        """Return the whole state, as groups of arrays."""
        parts = {"latest": arrays_of(self.network)}
        if self.schedule.average:
            parts["average"] = arrays_of(self.judged)
        for index, moments in self.optimizer.state_dict()["state"].items():
            parts[str(index)] = {name: tensor.cpu().numpy() for name, tensor in moments.items()}
        return parts

    def load_parts(self, parts: Parts) -> None:
        load_arrays(self.network, parts["latest"])
        if self.schedule.average:
            load_arrays(self.judged, parts["average"])
        moments = {
            int(index): {name: torch.tensor(array) for name, array in parts[index].items()}
            for index in filter(str.isdigit, parts)
        }
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
