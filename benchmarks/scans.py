"""Documents end to end on real local models, by the tasks' own scorer.

usage: python benchmarks/scans.py SHARED FOLDER ocr|vision|contracts

FOLDER gets the outputs and the ledger. For ocr it must hold the model that `learning.py trained --keep FOLDER` made
from the receipts' texts.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import slots


def main(shared, folder, way):
    task, count, model, flags = {
        "ocr": ("receipt-images", 30, folder / "receipts", ["--ocr", "--quoted"]),
        "vision": ("receipt-images", 30, "HuggingFaceTB/SmolVLM-256M-Instruct", []),
        "contracts": ("contracts", 5, slots.MODEL, ["--split", 4000]),
    }[way]
    task, out, rows = shared / "tasks" / task, folder / f"{way}.jsonl", folder / f"{way}.rows.jsonl"
    seconds = slots.run(task, model, [*flags, "--file-column", "file", "--limit", count], out)
    rows.write_text("".join(json.dumps(row) + "\n" for row in slots.read(task / "rows.jsonl")[:count]))
    reasons = Counter(row["reason"] for row in slots.read(out.with_suffix(".failures.jsonl")))
    print(f"{way}: {seconds:.0f} s", slots.scored(task.parent / "score.py", [(rows, out)]), dict(reasons))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3])
