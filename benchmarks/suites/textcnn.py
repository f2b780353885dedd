"""TextCNN's training step, against the THUCNews scripts' network."""

import copy
import itertools

import torch
from torch import nn
from torch.nn import functional

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench
from lexpack.models.neural.learner import Learner
from lexpack.models.neural.textcnn import ConvolutionalNetwork, schedule_for

ROWS, LENGTH, DIMENSIONS, CLASSES = 128, 32, 200, 10
STEPS = 10


class ScriptsNetwork(nn.Module):
    """The usual way to write it: a Conv2d as wide as the embedding, over padded rows."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, DIMENSIONS)
        self.banks = nn.ModuleList(nn.Conv2d(1, 256, (width, DIMENSIONS)) for width in (2, 3, 4))
        self.output = nn.Sequential(nn.Dropout(0.5), nn.Linear(3 * 256, CLASSES))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        image = self.embedding(ids).unsqueeze(1)
        scores = (bank(image).relu().squeeze(3) for bank in self.banks)
        pooled = [functional.max_pool1d(each, each.shape[2]).squeeze(2) for each in scores]
        return self.output(torch.cat(pooled, 1))


def finished(network: nn.Module) -> nn.Module:
    """Wait until a GPU has done the steps."""
    next(network.parameters()).sum().item()
    return network


def check_same_function(ours: ConvolutionalNetwork, batch: dict[str, torch.Tensor]) -> None:
    """With our weights, and zeros around each text, the scripts' network gives our logits."""
    zero = len(ours.embedding)
    theirs = ScriptsNetwork(zero + 1).eval()
    with torch.no_grad():
        theirs.embedding.weight.copy_(functional.pad(ours.embedding, (0, 0, 0, 1)))
        theirs.output[1].load_state_dict(ours.output.state_dict())
        for conv, bank, bias in zip(theirs.banks, ours.banks, ours.bias.split(256), strict=True):
            conv.weight.copy_(bank.transpose(0, 1).unsqueeze(1))
            # A window of zeros alone scores the bias, which ReLU hides unless it is positive.
            conv.bias.copy_(bias.clamp_(max=0))
        ids, mask = batch["input_ids"], batch["attention_mask"]
        expected = theirs(functional.pad(ids.masked_fill(mask == 0, zero), (3, 3), value=zero))
        torch.testing.assert_close(ours.eval()(batch), expected, atol=1e-4, rtol=1e-4)


def run(bench: Bench, device: str = "cpu") -> None:
    """Time forward, backward and the update, on shuffled batches of real headlines."""
    corpus = lexpack.build(workloads.news(bench), tokenizer="char")["train"]
    epoch = corpus.batches(
        ROWS, max_length=LENGTH, padding="max_length", shuffle=True, seed=0, device=device
    )
    batches = list(itertools.islice(epoch, STEPS * (bench.repeats + 1)))
    tokens = len(corpus.vocab["tokens"])
    torch.manual_seed(0)

    theirs, their_batches = ScriptsNetwork(tokens).to(device), itertools.cycle(batches)
    optimizer = torch.optim.Adam(theirs.parameters(), 1e-3)

    def scripts() -> nn.Module:
        for batch in itertools.islice(their_batches, STEPS):
            optimizer.zero_grad()
            functional.cross_entropy(theirs(batch["input_ids"]), batch["labels"]).backward()
            optimizer.step()
        return finished(theirs)

    network = ConvolutionalNetwork(
        torch.randn(tokens, DIMENSIONS), classes=CLASSES, multi_label=False, max_length=LENGTH
    ).to(device)
    learner = Learner(network, schedule_for(len(corpus), {}))
    our_batches = enumerate(itertools.cycle(batches))

    def ours() -> nn.Module:
        for step, batch in itertools.islice(our_batches, STEPS):
            learner.learn(batch, step, len(batches))
        return finished(network)

    def check(outputs: dict[str, nn.Module]) -> None:
        for trained in outputs.values():
            assert all(each.isfinite().all() for each in trained.parameters())
        first = {key: each.cpu() for key, each in batches[0].items()}
        check_same_function(copy.deepcopy(network).cpu(), first)

    bench.compare(
        f"{STEPS} TextCNN training steps, {ROWS} × {LENGTH}, {DIMENSIONS}-wide embedding, {device}",
        {"lexpack": ours, "the scripts": scripts},
        check=check,
        target=3 if device == "cpu" else None,
    )
