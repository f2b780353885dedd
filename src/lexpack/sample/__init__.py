"""A small corpus for demonstrations and tests: 320 headlines, half Chinese and half English.

The headlines are model-written and model-labelled. They report no real events, and a score on them
says nothing about real data. `new_headlines.txt` has 8 more, without labels, for the demo.

Attributes:
    SAMPLE: a folder with `train.txt`, `dev.txt` and `test.txt` (240, 40 and 40 lines of
        `text<TAB>label`), and `class.txt`, which names the four labels.
"""

from pathlib import Path

SAMPLE: Path = Path(__file__).with_name("headlines")
