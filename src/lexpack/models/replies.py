"""A model's answers as JSON objects, which `lexpack predict --json` and the server both give."""

from collections.abc import Callable
from typing import Any

from lexpack.models.classifier import Classifier

type Reply = dict[str, Any]


def replies(model: Classifier, texts: Any, top_k: int | None, least: float = 0) -> list[Reply]:
    """Return the best label and its probability, or lists of them where there may be several."""
    return [_reply(row, model.multi_label, top_k, least) for row in model.rank(texts, top_k)]


def quick_replier(model: Classifier) -> Callable[[str, int | None], Reply | None]:
    """Return a function of a text and `top_k`, which gives the reply that `replies` would.

    It takes less time than handing the text to a thread, or else gives None at once.
    """
    rank, multi_label = model._predictor.quick_ranker(), model.multi_label

    def reply(text: str, top_k: int | None) -> Reply | None:
        row = rank(text, top_k)
        return None if row is None else _reply(row, multi_label, top_k, 0)

    return reply


def explanation_reply(model: Classifier, text: Any, label: Any) -> Reply:
    """Return `Classifier.explain` as JSON. `start` and `end` count code points."""
    found = model.explain(text, label)
    pieces = [
        {"text": piece, "start": start, "end": end, "contribution": round(amount, 6)}
        for (piece, amount), (start, end) in zip(found, found.spans, strict=True)
    ]
    return {"label": found.label, "pieces": pieces}


def _reply(
    row: list[tuple[Any, float]], multi_label: bool, top_k: int | None, least: float
) -> Reply:
    reply: Reply = {}
    if not multi_label:
        label, share = row[0][0], round(row[0][1], 6)
        reply = {"label": label if share >= least else None, "probability": share}
    if multi_label or top_k:
        shares = [rounded for _, share in row if (rounded := round(share, 6)) >= least]
        reply |= {"labels": [label for label, _ in row[: len(shares)]], "probabilities": shares}
    return reply
