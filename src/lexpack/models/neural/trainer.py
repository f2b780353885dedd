"""The training loop of every torch model, and each of its steps."""

import copy
import math
import sys
import time
from dataclasses import asdict, dataclass
from itertools import chain, repeat

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lexpack.dataset.corpus import Corpus
from lexpack.errors import InputError, option
from lexpack.models.calibration import Calibration, sample_rows
from lexpack.models.model import Task
from lexpack.models.neural.checkpoint import (
    Parts,
    arrays_checksum,
    read_checkpoint,
    write_checkpoint,
)
from lexpack.models.neural.network import Network
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log, track
from lexpack.storage.manifest import json_checksum

# Raise this when the state or the meaning of a step changes: older runs then start over.
_CHECKPOINT_VERSION = 2
_MOST_STEPS_BETWEEN_CHECKS = 1000
_MOST_SECONDS_BETWEEN_CHECKPOINTS = 300
_PATIENCE_CHECKS = 4
_PATIENCE_STEPS = 200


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
        logits = network(batch["input_ids"], batch["attention_mask"])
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
        parts = {"latest": self.network.arrays()}
        if self.schedule.average:
            parts["average"] = self.judged.arrays()
        for index, moments in self.optimizer.state_dict()["state"].items():
            parts[str(index)] = {name: tensor.cpu().numpy() for name, tensor in moments.items()}
        return parts

    def load_parts(self, parts: Parts) -> None:
        self.network.load_arrays(parts["latest"])
        if self.schedule.average:
            self.judged.load_arrays(parts["average"])
        moments = {
            int(index): {name: torch.tensor(array) for name, array in parts[index].items()}
            for index in filter(str.isdigit, parts)
        }
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})


@dataclass
class _Progress:
    step: int = 0
    best_score: float = -1.0
    best_loss: float = sys.float_info.max
    lowest_loss: float = sys.float_info.max
    last_gain: int = 0


def fit(network: Network, task: Task, schedule: Schedule) -> None:
    """Train `network`, and leave it with the weights that scored best on dev.

    A step's batch, learning rate and random numbers depend only on the seed and the step's number,
    so a run that resumes from its checkpoint ends as an uninterrupted one would. It reseeds torch.
    """
    run = _Run(network, task, schedule)
    run.resume()
    try:
        run.train()
    except torch.cuda.OutOfMemoryError as error:
        raise InputError(
            f"The GPU has too little memory for {schedule.batch_size:,} rows of up to "
            f"{network.max_length:,} tokens. Give a lower {option('batch_size')}."
        ) from error
    network.load_arrays(run.best)
    if schedule.smoothing and not task.multi_label:
        _scale_temperature(network, run.dev, task.seed)


def _scale_temperature(network: Network, dev: Corpus, seed: int) -> None:
    """Scale the output layer, because label smoothing makes a network underconfident."""
    classes = network.output.out_features
    batches = list(network.score(dev.take(sample_rows(len(dev), classes, seed))))
    scores = torch.cat([logits for _, logits in batches]).cpu().numpy()
    truth = torch.cat([batch["labels"] for batch, _ in batches]).cpu().numpy()
    line = Calibration.fit(
        scores, truth[:, None] == np.arange(classes), multi_label=False, usual_slope=1.5
    )
    for parameter in network.output.parameters():
        parameter.detach().mul_(min(max(line.slope, 1), 2))


def _measure(network: Network, dev: Corpus, smoothing: float) -> tuple[float, float]:
    """Return micro-averaged F1, which for single labels is accuracy, and the mean loss."""
    loss = hits = claims = 0.0
    for batch, logits in network.score(dev):
        labels = batch["labels"]
        loss += float(total_loss(logits, labels, smoothing))
        if network.multi_label:
            hits += float(labels[logits >= 0].sum())
            claims += float(labels.sum() + (logits >= 0).sum())
        else:
            hits += float((logits.argmax(1) == labels).sum())
            claims += 2 * len(labels)
    return 2 * hits / max(claims, 1), loss / len(dev)


class _Run:
    def __init__(self, network: Network, task: Task, schedule: Schedule) -> None:
        self.task, self.schedule = task, schedule
        self.learner = Learner(network, schedule)
        train, self.dev = task.split()
        self.batches = train.batches(
            schedule.batch_size,
            max_length=network.max_length,
            shuffle=True,
            seed=task.seed,
            bucket=schedule.bucket,
            device=network.device,
        )
        self.epoch_steps = len(self.batches)
        self.steps = schedule.epochs * self.epoch_steps
        checks = math.ceil(self.epoch_steps / _MOST_STEPS_BETWEEN_CHECKS)
        self.check_steps = math.ceil(self.epoch_steps / checks)
        self.progress = _Progress()
        self.best: dict[str, Array] = {}
        # The file's name stands for the data and the options, but a path among those options can
        # come to hold other vectors or another model.
        start = [network.settings(), arrays_checksum(network.arrays())]
        self.job = json_checksum([_CHECKPOINT_VERSION, asdict(schedule), start])

    def resume(self) -> None:
        if self.task.checkpoint and (saved := read_checkpoint(self.task.checkpoint, self.job)):
            state, parts = saved
            self.progress = _Progress(**state["progress"])
            self.batches.load_state_dict(state["batches"])
            self.learner.load_parts(parts)
            self.best = parts.get("best", {})
            log.info(f"Resuming after step {self.progress.step:,} of {self.steps:,}.")

    def train(self) -> None:
        progress, saved_at = self.progress, time.monotonic()
        with track("Training", self.steps) as advance:
            advance(progress.step)
            for batch in chain.from_iterable(repeat(self.batches)):
                torch.manual_seed(int(json_checksum([self.task.seed, progress.step])[:16], 16))
                self.learner.learn(batch, progress.step, self.steps)
                progress.step += 1
                advance(1)
                is_due = progress.step % self.epoch_steps % self.check_steps == 0
                if is_due and not self._check():
                    return
                if is_due or time.monotonic() - saved_at > _MOST_SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                    saved_at = time.monotonic()

    def _check(self) -> bool:
        """Score dev, keep the weights if they are the best so far, and say whether to go on."""
        progress, judged = self.progress, self.learner.judged
        score, loss = _measure(judged, self.dev, self.schedule.smoothing)
        if not math.isfinite(loss):
            raise InputError(f"Training diverged. Give a lower {option('learning_rate')}.")
        is_best = (score, -loss) > (progress.best_score, -progress.best_loss)
        if is_best:
            progress.best_score, progress.best_loss = score, loss
            self.best = {name: array.copy() for name, array in judged.arrays().items()}
        # The score can stand still while the loss falls: rare labels are learnt last.
        if is_best or loss < progress.lowest_loss:
            progress.last_gain, progress.lowest_loss = (
                progress.step,
                min(loss, progress.lowest_loss),
            )
        log.info(
            f"Epoch {round(progress.step / self.epoch_steps, 2):g} of {self.schedule.epochs}: "
            f"dev {'micro-F1' if judged.multi_label else 'accuracy'} {score:.2%}, "
            f"loss {loss:.4f}{' (best)' if is_best else ''}"
        )
        if progress.step == self.steps:
            return False
        patience = max(_PATIENCE_CHECKS * self.check_steps, _PATIENCE_STEPS)
        if progress.step - progress.last_gain >= patience:
            log.info("Stopping early: dev no longer improves.")
            return False
        return True

    def _save(self) -> None:
        if self.task.checkpoint:
            state = {"progress": asdict(self.progress), "batches": self.batches.state_dict()}
            parts = {**self.learner.parts(), "best": self.best}
            write_checkpoint(self.task.checkpoint, self.job, state, parts)
