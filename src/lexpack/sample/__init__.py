"""A small corpus for demonstrations and tests: 320 headlines, half Chinese and half English.

The headlines are model-written and model-labelled. They report no real events, and a score on them
says nothing about real data.

Attributes:
    SAMPLE: a folder with `train.txt`, `dev.txt` and `test.txt` (240, 40 and 40 lines of
        `text<TAB>label`), and `class.txt`, which names the four labels.
    NEW_HEADLINES: a file of 8 more headlines, without labels.
"""

from pathlib import Path

SAMPLE: Path = Path(__file__).with_name("headlines")
NEW_HEADLINES: Path = Path(__file__).with_name("new_headlines.txt")
