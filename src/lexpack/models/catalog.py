"""The models by name, and the options that each takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lexpack.errors import InputError, check_choice, option, require
from lexpack.models.model import Model
from lexpack.options import ModelOptions, among, checked

if TYPE_CHECKING:
    from lexpack.models.predictor import Predictor

# Each model's module, class and extra.
_HOMES = {
    "fasttext": ("linear.fasttext", "FastText", ""),
    "hybrid": ("hybrid.model", "Hybrid", "hf"),
    "textcnn": ("neural.textcnn", "TextCNN", "torch"),
    "bert": ("neural.bert", "Bert", "bert"),
}


def model_type(name: str) -> type[Model]:
    """Import a model, and with it any library that only it needs."""
    check_choice("model", name, _HOMES)
    module, attribute, extra = _HOMES[name]
    return cast(type[Model], getattr(require(f"lexpack.models.{module}", extra), attribute))


def checked_options(name: str, given: Mapping[str, Any]) -> ModelOptions:
    """Return the model options among `given`, refusing any that this model does not take."""
    taken, options = model_type(name).options, among(ModelOptions, given)
    if "device" in options:
        options["device"] = str(options["device"])
        if "device" not in taken and options["device"] == "cpu":
            del options["device"]  # That is where a model without the option runs.
    if refused := [key for key in options if key not in taken]:
        raise InputError(
            f"The {name} model does not take {option(refused[0])}; it takes "
            f"{', '.join(sorted(taken))}. Leave it out, or choose another {option('model')}."
        )
    return cast(ModelOptions, checked(ModelOptions, options))


def export_model(predictor: Predictor, folder: Path) -> None:
    """Write a model for Hugging Face's libraries, if it is of the kind that they can run."""
    if (name := predictor.summary["model"]) != "bert":
        raise InputError(
            f"Only a bert model can be exported, and this is a {name} model. To deploy it, copy "
            "its folder, and use lexpack serve or lexpack.Classifier.load."
        )
    require("lexpack.models.neural.export", "bert").export(predictor, folder)
