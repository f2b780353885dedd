"""Loops once over a built dataset's training batches: `python examples/batches.py DATASET`."""

import sys

import lexpack

batches = lexpack.load(sys.argv[1])["train"].batches(128, max_length=32, shuffle=True)
for batch in batches:
    print({name: array.shape for name, array in batch.items()})
