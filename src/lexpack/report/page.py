"""Writing a result as one self-contained HTML page."""

from __future__ import annotations  # `inspect.signature` would look for names that are not loaded.

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lexpack.options import StrPath
from lexpack.report.dataset_page import dataset_page
from lexpack.storage.files import replacing
from lexpack.storage.paths import local_path

if TYPE_CHECKING:
    from lexpack.models.metrics import Evaluation
    from lexpack.report.audit import Audit


def write_page(result: Mapping[str, Any] | Evaluation | Audit, path: StrPath) -> None:
    """Write what `lexpack.info`, `Classifier.evaluate` or `lexpack.audit` returned as a page.

    The page shows some of the data's texts. It replaces any file at `path`, in one step.
    """
    if isinstance(result, Mapping):
        page = dataset_page(result)
    else:
        from lexpack.report.model_page import model_page  # A dataset's page needs no model code.

        page = model_page(result)
    with replacing(local_path(path)) as file:
        file.write(page.encode(errors="replace"))
