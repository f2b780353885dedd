"""A `bert` model as a folder that sentence-transformers opens, and transformers too.

The model averages the encoder's last layer and applies one linear layer. No classifier class of
transformers has that shape, but three standard modules of sentence-transformers do. So the folder
needs no code of its own.
"""

import json
import shutil
from copy import deepcopy
from pathlib import Path
from typing import Any, cast

import safetensors.numpy

from lexpack.encoding.pretrained import Pretrained
from lexpack.errors import ConflictError
from lexpack.models.neural.bert import Bert, TransformerNetwork
from lexpack.models.neural.network import arrays_of, text_column
from lexpack.models.predictor import Predictor
from lexpack.storage.files import draft_beside

# The names that every version of sentence-transformers reads, with each module's folder.
_MODULES = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}


def export(predictor: Predictor, folder: Path) -> None:
    """Write the folder, whole or not at all. Its `encode` gives the model's probabilities.

    Raises:
        ConflictError: `folder` is a file, or is not empty.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConflictError(f"{folder} already exists. Give a new or an empty folder.")
    target = folder.resolve()
    draft = draft_beside(target)
    draft.mkdir(parents=True)
    try:
        network = cast(TransformerNetwork, cast(Bert, predictor.model).network)
        _write_tokenizer(predictor, network, draft)
        _write_encoder(predictor, network, draft)
        _write_head(predictor, network, draft)
        if target.exists():
            target.rmdir()  # Windows does not rename over an empty folder.
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_tokenizer(predictor: Predictor, network: TransformerNetwork, folder: Path) -> None:
    tokenizer = cast(Pretrained, predictor.encoder.tokenizer)
    column, max_length = text_column(predictor.encoder), network.max_length
    _write_json(folder / "tokenizer.json", {**json.loads(tokenizer.definition), "padding": None})
    settings = {
        # A class such as BertTokenizer would put its own lower-casing in place of the file's.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": network.keys([each.name for each in predictor.encoder.columns]),
        "model_max_length": max_length,
        "pad_token": tokenizer.lexicon.tokens[column.pad_id],
    }
    _write_json(folder / "tokenizer_config.json", settings)
    _write_json(folder / "sentence_bert_config.json", {"max_seq_length": max_length})


def _write_encoder(predictor: Predictor, network: TransformerNetwork, folder: Path) -> None:
    network.body.save_pretrained(folder)
    for path in folder.glob("*.safetensors"):  # The library lets only the owner read them.
        shutil.copymode(folder / "config.json", path)
    config = deepcopy(network.body.config)
    config.id2label = dict(enumerate(predictor.names))
    config.label2id = {name: at for at, name in enumerate(predictor.names)}
    config.save_pretrained(folder)
    _write_json(folder / "labels.json", predictor.labels)


def _write_head(predictor: Predictor, network: TransformerNetwork, folder: Path) -> None:
    modules = [
        {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for at, (kind, path) in enumerate(_MODULES.items())
    ]
    _write_json(folder / "modules.json", modules)
    arrays = {f"linear.{name}": each for name, each in arrays_of(network.output).items()}
    if (shifts := predictor.decision.shifts) is not None:
        arrays["linear.bias"] = arrays["linear.bias"] + shifts
    classes, width = arrays["linear.weight"].shape
    pooling = {"word_embedding_dimension": width, "pooling_mode_mean_tokens": True}
    _write_json(folder / _MODULES["Pooling"] / "config.json", pooling)
    activation = f"torch.nn.modules.activation.{'Sigmoid' if network.multi_label else 'Softmax'}"
    dense = {"in_features": width, "out_features": classes, "activation_function": activation}
    _write_json(folder / _MODULES["Dense"] / "config.json", dense)
    (folder / _MODULES["Dense"] / "model.safetensors").write_bytes(safetensors.numpy.save(arrays))


def _write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, ensure_ascii=False, indent=2), encoding="utf-8")
