"""What reading a PDF costs, and how well and how cheaply a long text is read in parts. No model is needed.

python benchmarks/documents.py ../shared [--langextract PYTHON]

PYTHON is that of an environment with langextract, which runs benchmarks/long_text.py.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import pypdfium2

from surefit import Extractor
from surefit.documents import read
from surefit.exchange import Reply
from surefit.model import Model

QUOTED = ("document_name", "parties", "governing_law")
PEERS_SIZE = "1000"  # langextract's default


def cpu_seconds(work, rounds=5):
    def once():
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(rounds))


def bare(path):
    with pypdfium2.PdfDocument(path) as pdf:
        return [page.get_textpage().get_text_range() for page in pdf]


def reading(shared):
    """The same ten pages of a file, over and over."""
    for name in (
        "documents/three-columns.pdf",
        "documents/long-maths-de.pdf",
        "tasks/contracts/rows/contract-01811d.pdf",
    ):
        with tempfile.TemporaryDirectory() as folder:
            paths = {pages: Path(folder, f"{pages}.pdf") for pages in (100, 1000)}
            for pages, path in paths.items():
                with pypdfium2.PdfDocument.new() as pdf:
                    pdf.import_pages(pypdfium2.PdfDocument(shared / name), list(range(10)) * (pages // 10))
                    pdf.save(path)
            floor, ours = (cpu_seconds(lambda way=way, path=paths[100]: way(path)) for way in (bare, read))
            tenfold = cpu_seconds(lambda path=paths[1000]: read(path), rounds=2)
        print(
            f"{Path(name).name:22} 100 pages: {ours * 1000:4.0f} ms, {ours / floor:.2f} of bare pypdfium2's; "
            f"1,000 pages: {tenfold / ours:.1f} times that"
        )


def by_letters(phrase):
    """A pattern for a phrase as whole words, in any case, spacing and punctuation."""
    return re.compile(r"(?<![a-z])" + r"[\W_]*".join(re.findall(r"[^\W_]", phrase)) + r"(?![a-z])", re.IGNORECASE)


class Knowing(Model):
    """Gives a label, as the text writes it, wherever it is shown the passage that was marked for that label."""

    name = "knowing"

    def __init__(self, expected, passages):
        self.labels = [
            (field, label, [by_letters(label)] if field == "parties" else self._marked(passages[field], field, label))
            for field, value in expected.items()
            for label in (value if isinstance(value, list) else [value])
            if label
        ]
        self.fields = list(expected)

    @staticmethod
    def _marked(passages, field, label):
        pieces = [piece for passage in passages for piece in passage.split("<omitted>")]
        holding = [piece for piece in pieces if field not in QUOTED or by_letters(label).search(piece)]
        return [by_letters(piece) for piece in holding or [label]]

    def places(self, text, field, label, passages):
        for found in (found for passage in passages for found in passage.finditer(text)):
            if inner := by_letters(label).search(text, *found.span()) if field in QUOTED else found:
                yield inner

    def send(self, request):
        answer = dict.fromkeys(self.fields) | {"parties": []}
        for field, label, passages in self.labels:
            if found := next(self.places(request.messages[-1].content, field, label, passages), None):
                value = found[0] if field in QUOTED else label
                answer[field] = [*answer[field], value] if field == "parties" else value
        return Reply(json.dumps(answer))


def contracts(shared, size):
    folder = shared / "tasks/contracts"
    schema = json.loads((folder / "schema.json").read_text("utf-8"))
    for field in QUOTED:
        schema["properties"][field]["x-quoted"] = True
    rows, evidence = (
        map(json.loads, (folder / name).read_text("utf-8").splitlines())
        for name in ("rows.jsonl", "rows/evidence.jsonl")
    )
    passages, counts = {each["id"]: each["spans"] for each in evidence}, Counter()
    empty = dict.fromkeys(schema["properties"]) | {"parties": []}
    for row in rows:
        model, path = Knowing(row["expected"], passages[row["id"]]), folder / row["file"]
        outcome, document = Extractor(schema, model, split=size, fallback=lambda _: empty)(path), read(path)
        counts["requests"] += len(outcome.attempts)
        for field, label, marked in model.labels:
            if not (places := list(model.places(document.text, field, label, marked))):
                counts["labels whose passage is not in the text"] += 1
            elif field in QUOTED:
                pages = {bisect_right(document.pages, place.start()) for place in places}
                spans = (span for name, span in outcome.spans.items() if name.startswith(field))
                counts["quoted"] += 1
                counts["quoted and on the right page"] += any(
                    by_letters(label).fullmatch(document.text, *span) and span.page in pages for span in spans
                )
            else:
                counts["others"] += 1
                counts["others right"] += outcome.value[field] == label
    print(f"contracts in parts of {size:,}: {dict(counts)}")


def long_text(peer):
    script = Path(__file__).with_name("long_text.py")
    for language, width in (("english", "0"), ("english", "80"), ("chinese", "0"), ("chinese", "40")):
        seconds = {}
        for library, python in {"surefit": sys.executable, "langextract": peer}.items():
            if python:
                printed = subprocess.check_output([python, script, library, language, width, PEERS_SIZE])
                print(f"{language}, width {width:>2}, {library:11}", found := json.loads(printed))
                seconds[library] = found["cpu_seconds"]
        if peer:
            print(f"  {seconds['surefit'] / seconds['langextract']:.2f} of langextract's CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--langextract", metavar="PYTHON")
    arguments = parser.parse_args()
    reading(arguments.shared)
    for size in (2000, 4000, 8000):
        contracts(arguments.shared, size)
    long_text(arguments.langextract)
