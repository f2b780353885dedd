"""The training loop of every torch model: checking on dev, stopping, and resuming."""

import math
import sys
import time
from dataclasses import asdict, dataclass, field
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Self

import numpy as np
import torch

from lexpack.dataset.corpus import Corpus
from lexpack.errors import InputError, option
from lexpack.models.calibration import Calibration, normalised
from lexpack.models.folds import sample_rows, stopping_split
from lexpack.models.model import Targets, Task, Trial
from lexpack.models.neural.checkpoint import arrays_checksum, read_checkpoint, write_checkpoint
from lexpack.models.neural.learner import Learner, Schedule, total_loss
from lexpack.models.neural.network import Network, arrays_of, load_arrays
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log, track
from lexpack.storage.manifest import json_checksum

# Raise this when the state or the meaning of a step changes: older runs then start over.
_CHECKPOINT_VERSION = 3
_MOST_STEPS_BETWEEN_CHECKS = 1000
_MOST_SECONDS_BETWEEN_CHECKPOINTS = 300
_PATIENCE_CHECKS = 4
_PATIENCE_STEPS = 200
_MOST_DEV_SCORES = 1 << 24
_EVERY, _EVEN, _ODD = slice(None), slice(0, None, 2), slice(1, None, 2)


@dataclass(frozen=True)
class Run:
    """What a network learns from, and how. Without `dev`, it keeps its last weights."""

    train: Corpus
    dev: Corpus | None
    schedule: Schedule
    seed: int
    checkpoint: Path | None

    @classmethod
    def of(cls, task: Task, schedule: Schedule) -> Self:
        train, dev = stopping_split(task)
        if dev is not None:
            dev = dev.take(sample_rows(len(dev), _MOST_DEV_SCORES // task.classes, task.seed))
        return cls(train, dev, schedule, task.seed, task.checkpoint)


def fit(network: Network, run: Run) -> Trial | None:
    """Train `network`, and leave it with the weights that scored best on dev.

    That best score is too high an estimate. So the trial has the answers for the odd rows of dev
    from the check that was best on the even rows, and the reverse.

    A step's batch, learning rate and random numbers depend only on the seed and the step's number,
    so a run that resumes from its checkpoint ends as an uninterrupted one would. It reseeds torch.
    """
    loop = _Loop(network, run)
    loop.resume()
    try:
        loop.train()
    except torch.cuda.OutOfMemoryError as error:
        raise InputError(
            f"The GPU has too little memory for {run.schedule.batch_size:,} rows of up to "
            f"{network.max_length:,} tokens. Give a lower {option('batch_size')}."
        ) from error
    load_arrays(network, loop.best or arrays_of(loop.learner.judged))
    if run.dev is None:
        return None
    logits = loop.logits
    if run.schedule.smoothing and not network.multi_label:
        # Label smoothing makes a network underconfident.
        line = Calibration.fit(logits, loop.truth, multi_label=False, usual_slope=1.5)
        logits *= (factor := min(max(line.slope, 1), 2))
        for parameter in network.output.parameters():
            parameter.detach().mul_(factor)
    return trial_of(network, run.dev, logits)


def trial_of(network: Network, corpus: Corpus, logits: Array) -> Trial:
    split = "dev" if corpus.name == "dev" else "train"
    return Trial(normalised(logits, network.multi_label), _truth(network, corpus), split)


def _truth(network: Network, corpus: Corpus | None) -> Array:
    classes = network.output.out_features
    if corpus is None:
        return np.zeros((0, classes), np.bool_)
    return Targets.of(corpus).table(np.arange(len(corpus)), classes)


def _merit(logits: Array, truth: Array, multi_label: bool, smoothing: float) -> list[float]:
    """Return micro-averaged F1, which for single labels is accuracy, and minus the mean loss."""
    labels = truth.astype(np.float32) if multi_label else truth.argmax(1)
    loss = float(total_loss(torch.tensor(logits), torch.tensor(labels), smoothing))
    if multi_label:
        score = 2 * truth[logits >= 0].sum() / max(truth.sum() + (logits >= 0).sum(), 1)
    else:
        score = np.count_nonzero(logits.argmax(1) == labels) / max(len(labels), 1)
    return [float(score), -loss / max(len(labels), 1)]


@dataclass
class _Progress:
    """How far a run is. `merits` are the best so far on all, the even and the odd rows of dev."""

    step: int = 0
    merits: list[list[float]] = field(default_factory=lambda: [[-1.0]] * 3)
    lowest_loss: float = sys.float_info.max
    last_gain: int = 0


class _Loop:
    def __init__(self, network: Network, run: Run) -> None:
        self.run, schedule = run, run.schedule
        self.learner = Learner(network, schedule)
        self.batches = run.train.batches(
            schedule.batch_size,
            max_length=network.max_length,
            shuffle=True,
            seed=run.seed,
            bucket=schedule.bucket,
            device=network.device,
        )
        self.epoch_steps = len(self.batches)
        self.steps = schedule.epochs * self.epoch_steps
        checks = math.ceil(self.epoch_steps / _MOST_STEPS_BETWEEN_CHECKS)
        self.check_steps = math.ceil(self.epoch_steps / checks)
        self.progress = _Progress()
        self.best: dict[str, Array] = {}
        self.truth = _truth(network, run.dev)
        self.logits = np.zeros(self.truth.shape, np.float32)
        # The file's name stands for the data and the options, but a path among those options can
        # come to hold other vectors or another model. The output is left out, since it may have
        # been fitted on another device.
        weights = {k: each for k, each in arrays_of(network).items() if not k.startswith("output.")}
        start = [network.settings(), arrays_checksum(weights)]
        self.job = json_checksum([_CHECKPOINT_VERSION, asdict(schedule), start])

    def resume(self) -> None:
        if self.run.checkpoint and (saved := read_checkpoint(self.run.checkpoint, self.job)):
            state, parts = saved
            self.progress = _Progress(**state["progress"])
            self.batches.load_state_dict(state["batches"])
            self.learner.load_parts(parts)
            self.best, self.logits = parts.get("best", {}), parts["dev"]["logits"].copy()
            log.info(f"Resuming after step {self.progress.step:,} of {self.steps:,}.")

    def train(self) -> None:
        progress, saved_at = self.progress, time.monotonic()
        batches = chain.from_iterable(repeat(self.batches))
        with track("Training", self.steps) as advance:
            advance(progress.step)
            for batch in islice(batches, self.steps - progress.step):
                torch.manual_seed(int(json_checksum([self.run.seed, progress.step])[:16], 16))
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
        progress, judged, schedule = self.progress, self.learner.judged, self.run.schedule
        scored = self.run.train[:1] if self.run.dev is None else self.run.dev
        logits = judged.apply_to(scored, judged.forward)
        if not np.isfinite(logits).all():
            raise InputError(f"Training diverged. Give a lower {option('learning_rate')}.")
        if self.run.dev is None:
            return progress.step < self.steps
        merits = [
            _merit(logits[rows], self.truth[rows], judged.multi_label, schedule.smoothing)
            for rows in (_EVERY, _EVEN, _ODD)
        ]
        is_best, *halves = (new > old for new, old in zip(merits, progress.merits, strict=True))
        progress.merits = list(map(max, merits, progress.merits, strict=True))
        for is_better, others in zip(halves, (_ODD, _EVEN), strict=True):
            if is_better:
                self.logits[others] = logits[others]
        if is_best:
            self.best = {name: array.copy() for name, array in arrays_of(judged).items()}
        # The score can stand still while the loss falls: rare labels are learnt last.
        score, loss = merits[0][0], -merits[0][1]
        if is_best or loss < progress.lowest_loss:
            progress.last_gain = progress.step
            progress.lowest_loss = min(loss, progress.lowest_loss)
        log.info(
            f"Epoch {round(progress.step / self.epoch_steps, 2):g} of {schedule.epochs}: "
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
        if self.run.checkpoint:
            state = {"progress": asdict(self.progress), "batches": self.batches.state_dict()}
            parts = {**self.learner.parts(), "best": self.best, "dev": {"logits": self.logits}}
            write_checkpoint(self.run.checkpoint, self.job, state, parts)
