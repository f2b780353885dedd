"""Naming the formats that lexpack does not read, so that none of them passes for lines of text."""

import re

from lexpack.errors import InputError, option
from lexpack.storage.files import open_binary
from lexpack.storage.paths import Location

# Each format's name, its suffixes, and how its files start.
_FORMATS = (
    ("ARFF", ".arff", rb"(?i)(?:\s*%[^\n]*\n)*+\s*@relation\s"),
    ("YAML", ".yaml .yml", rb"%YAML|(?:---\s*\n)?(?:[\w-]+:[^\n]*\n)*[\w-]+:\s*\n *- [\w-]+: "),
    ("XML", ".xml", rb"\s*<\?xml"),
    ("HTML", ".html .htm", rb"(?i)\s*<(?:!doctype html|html)"),
    ("Markdown table", "", rb"\|.*\n\|(?: ?:?-{3,}:? ?\|)+\s"),
    ("TOML", ".toml", None),
    ("SQL", ".sql", None),
    ("SQLite", ".sqlite .sqlite3 .db", rb"SQLite format 3\0"),
    ("PDF", ".pdf", rb"%PDF-"),
    ("RTF", ".rtf", rb"\{\\rtf"),
    ("Word", ".doc .docx", None),
    ("Python's pickle", ".pkl .pickle", rb"\x80[\x04\x05]\x95"),
    ("NumPy", ".npy .npz", rb"\x93NUMPY"),
    ("HDF5", ".h5 .hdf5", rb"\x89HDF"),
    ("Avro", ".avro", rb"Obj\x01"),
    ("ORC", ".orc", None),
    ("TFRecord", ".tfrecord .tfrecords", None),
    ("R, SPSS or Stata", ".rds .rdata .sav .dta", None),
    ("LIBSVM", ".libsvm .svm .svmlight", rb"(?:[-+]?\d+(?: \d+:[-\d.e]+)+ *\r?\n){2}"),
    ("7-Zip, RAR or LZ4", ".7z .rar .lz4", rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18"),
)
# Formats that lexpack reads, but only under a name that says what they are.
_MISNAMED = {
    b"\x1f\x8b": ".gz",
    b"\x28\xb5\x2f\xfd": ".zst",
    b"\xfd7zXZ": ".xz",
    b"BZh91AY": ".bz2",
    b"PK\x03\x04": ".zip or .xlsx",
    b"PAR1\x15": ".parquet",
    b"ARROW1\0": ".arrow",
}


def refuse_foreign(path: Location, suffix: str) -> None:
    """Refuse a file whose suffix or first bytes are those of a format that is not read."""
    with open_binary(path) as file:
        start = file.read(2**14).removeprefix(b"\xef\xbb\xbf")
    for name, suffixes, pattern in _FORMATS:
        if suffix in suffixes.split() or (pattern and re.match(pattern, start)):
            raise InputError(
                f"{path} is in the {name} format, which lexpack does not read. Save its rows as "
                "CSV, JSON Lines or Parquet. If it only looks like that format, name its layout "
                f"with {option('format')}."
            )
    for magic, ending in _MISNAMED.items():
        if start.startswith(magic):
            raise InputError(f"{path} is not a text file. Rename it to end in {ending}.")
