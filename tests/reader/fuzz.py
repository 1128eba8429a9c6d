"""Fuzz the reader with atheris: python -m tests.reader.fuzz -max_total_time=600"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["surefit"]):
    from tests.reader.support import CASES, PIECES, check_any_text


def target(data):
    # Bytes that are not UTF-8 stand for whole tokens, which mutation would rarely spell.
    text = data.decode(errors="surrogateescape")
    check_any_text(text.translate({0xDC80 + byte: PIECES[byte % len(PIECES)] for byte in range(128)}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for case in CASES:
            Path(corpus, case["id"]).write_text(case["text"], encoding="utf-8")
            Path(corpus, case["id"] + "-encoded").write_text(json.dumps(case["text"]))
        atheris.Setup([*sys.argv, "-max_len=400", corpus], target)
        atheris.Fuzz()
