"""The words of a vector file."""

from contextlib import closing, suppress

from lexpack.errors import check_whole
from lexpack.options import StrPath
from lexpack.vectors.reading import open_vectors


def vector_words(
    path: StrPath, *, limit: int | None = None, member: str | None = None
) -> list[str]:
    """Return the distinct words of a vector file, in its order. No number is parsed.

    A word that is empty or is not valid UTF-8 is left out.

    Args:
        path: any file that `load_vectors` reads.
        limit: stop reading after this many words.
        member: the file to read from a zip or tar archive of several.
    """
    if limit is not None:
        check_whole("limit", limit, 0)
    words: dict[str, None] = {}
    with open_vectors(path, member) as file, closing(file.blocks()) as blocks:
        for data, rows in blocks:
            content = data.data
            for start, end in zip(rows.starts.tolist(), rows.word_ends.tolist(), strict=True):
                with suppress(UnicodeDecodeError):
                    words[str(content[start:end], "utf-8")] = None
            words.pop("", None)
            if limit is not None and len(words) >= limit:
                break
    return list(words)[:limit]
