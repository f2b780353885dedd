"""Batches, training steps and whole models on a CUDA GPU. Without one, it does nothing."""

import time
from functools import partial

import torch

import lexpack
from benchmarks import labelled, workloads
from benchmarks.harness import Bench
from benchmarks.suites import encoders, textcnn

ROWS, WIDTH = 128, 32


def run(bench: Bench) -> None:
    if not torch.cuda.is_available():
        print("There is no CUDA GPU here.")
        return
    print(torch.cuda.get_device_name())
    epoch(bench)
    textcnn.run(bench, "cuda")
    encoders.embedding(bench, "cuda", ["banking77"])
    models(bench)


def epoch(bench: Bench) -> None:
    """The peer's rows are padded beforehand, at no charge. Both sides begin outside the GPU."""
    train = lexpack.build(workloads.news(bench), bench.fresh_path(), tokenizer="char")["train"]
    options = {"max_length": WIDTH, "padding": "max_length"}
    (tensors,) = train.batches(len(train), device="cpu", **options)

    def selected(move):
        for rows in torch.randperm(len(train)).split(ROWS):
            yield {name: move(each.index_select(0, rows)) for name, each in tensors.items()}

    def drain(batches) -> None:
        for _ in batches():
            pass
        torch.cuda.synchronize()

    def check(_: object) -> None:
        for batches in epochs.values():
            kept = list(batches())
            for name, expected in tensors.items():
                found = torch.cat([each[name] for each in kept]).sum(0)
                assert torch.equal(found.cpu(), expected.sum(0))

    epochs = {
        "lexpack": partial(train.batches, ROWS, shuffle=True, device="cuda", **options),
        "index_select, cuda()": partial(selected, torch.Tensor.cuda),
        "index_select, pinned": partial(selected, lambda e: e.pin_memory().cuda(non_blocking=True)),
    }
    tools = {name: partial(drain, each) for name, each in epochs.items()}
    bench.compare(f"epoch onto the GPU, news, {ROWS} × {WIDTH}", tools, check=check)


def models(bench: Bench) -> None:
    for name, kind in (("banking77", "hybrid"), ("banking77", "bert"), ("thucnews", "textcnn")):
        train, test, encoder = labelled.load(bench.data, name)
        options = {} if kind == "textcnn" else {"pretrained": encoder}
        start = time.perf_counter()
        model = lexpack.Classifier.train(train, model=kind, device="cuda", **options)
        middle = time.perf_counter()
        accuracy = model.evaluate(test).accuracy
        speed = len(test) / (time.perf_counter() - middle)
        note = f"trained in {middle - start:.1f} s, scored {speed:,.0f} texts a second"
        bench.record(f"{kind} on the GPU, all of {name}", 100 * accuracy, "%", note)
