"""A table of answers: a source's own columns, then `prediction` and `probability`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lexpack.models.answers import label_field
from lexpack.models.decision import probabilities_of
from lexpack.models.inputs import Inputs
from lexpack.models.predictor import Predictor
from lexpack.models.texts import TextSource
from lexpack.runtime.buffers import Array, list_array, number_array, offsets_from, strings_of
from lexpack.runtime.progress import track
from lexpack.sources.kept import unused_name


def prediction_tables(
    predictor: Predictor, source: TextSource, top_k: int | None, least: float
) -> Iterator[pa.Table]:
    """Yield one table or more, which together have a row for each row of the source."""
    names, is_empty = pa.array(predictor.labels), True
    with track("Predicting") as advance:
        for _, rows in source:
            start = 0
            for block in predictor.probabilities(Inputs(predictor.encoder, rows.columns["text"])):
                own = {name: each[start : start + len(block)] for name, each in rows.kept.items()}
                yield _table(own, _answers(predictor, names, block, top_k, least))
                start, is_empty = start + len(block), False
                advance(len(block))
    if is_empty:
        none = np.zeros((0, len(names)), np.float32)
        own = dict.fromkeys(source.empty_columns, strings_of([]))
        yield _table(own, _answers(predictor, names, none, top_k, least))


def _answers(
    predictor: Predictor, names: pa.Array, block: Array, top_k: int | None, least: float
) -> dict[str, pa.Array]:
    best, shares, counts = predictor.decision.ranked(block, top_k, least)
    shares = probabilities_of(shares)
    is_given = np.arange(best.shape[1]) < counts[:, None]
    if predictor.decision.multi_label:
        offsets = offsets_from(counts)
        return {
            "prediction": list_array(names.take(number_array(best[is_given])), offsets),
            "probability": list_array(number_array(shares[is_given]), offsets),
        }
    columns = {}
    for rank in range(best.shape[1]):
        suffix = f"_{rank + 1}" if rank else ""
        columns[f"prediction{suffix}"] = names.take(
            pa.array(best[:, rank], mask=~is_given[:, rank])
        )
        columns[f"probability{suffix}"] = number_array(shares[:, rank])
    return columns


def _table(own: dict[str, pa.Array], answers: dict[str, pa.Array]) -> pa.Table:
    """Join the columns. One of the source's that has an answer's name is numbered."""
    names = [unused_name(name, own | answers) if name in answers else name for name in own]
    fields = [pa.field(name, each.type) for name, each in zip(names, own.values(), strict=True)]
    fields += (label_field(name, each) for name, each in answers.items())
    return pa.Table.from_arrays([*own.values(), *answers.values()], schema=pa.schema(fields))
