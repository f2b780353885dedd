"""The models by name, and the options that each takes."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

from lexpack.errors import InputError, check_choice, check_whole, option, quote
from lexpack.models.model import Model, ModelOptions
from lexpack.runtime.extras import require

# Each model's module, class and extra.
_HOMES = {
    "fasttext": ("linear.fasttext", "FastText", ""),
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
    taken, options = model_type(name).options, {}
    for key in ModelOptions.__annotations__:
        if (value := given.get(key)) is None:
            continue
        if key not in taken:
            if (key, str(value)) == ("device", "cpu"):
                continue  # That is where a model without the option runs.
            raise InputError(
                f"The {name} model does not take {option(key)}; it takes "
                f"{', '.join(sorted(taken))}. Leave it out, or choose another {option('model')}."
            )
        if key in ("epochs", "batch_size", "max_length"):
            check_whole(key, value, 1)
            value = int(value)
        elif key == "learning_rate":
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise InputError(f"learning_rate is {quote(value)}; give a number above 0.")
            value = float(value)
        options[key] = str(value) if key == "device" else value
    return cast(ModelOptions, options)
