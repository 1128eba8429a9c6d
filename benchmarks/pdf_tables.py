"""How well and how cheaply the tables of PDFs are read. No model is needed.

python benchmarks/pdf_tables.py ../shared [--liteparse PYTHON]

PYTHON is that of an environment with liteparse, which is run with its OCR off.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

SETS = {"tables": "tables/pdfs", "lists": "lists", "contracts": "tasks/contracts/rows"}
COLUMNS = {
    "drivers": {
        "name": "Driver name",
        "state_licensed": "State licensed",
        "driver_license_number": "Driver license number",
        "date_of_birth": "Date of birth",
    },
    "mileage": {
        "vehicle": "Unit",
        "state": "Jurisdiction",
        "total_miles": "Total miles",
        "identified_miles": "ELD matched",
        "unidentified_miles": "Unassigned",
    },
    "tax-return": {
        "jurisdiction": "Juris.",
        "surcharge": "Surch.",
        "distance_miles": "Distance",
        "taxable_distance_miles": "Taxable distance",
        "taxable_volume": "Taxable volume",
        "tax_paid_volume": "Tax-paid volume",
        "net_taxable_volume": "Net volume",
        "tax_rate": "Rate",
        "tax_due_credit": "Due / credit",
        "interest_due": "Interest",
        "total_due": "Total due",
    },
    "vehicles": {
        "veh_number": "Veh. no.",
        "company_vehicle_number": "Company unit",
        "plate_number": "Plate no.",
        "year": "Year",
        "make": "Make",
        "model": "Model",
        "body_type": "Body type",
    },
}
SYNONYMS = {  # each section of drivers.pdf has headers of its own
    "Driver": "Driver name",
    "DOB": "Date of birth",
    **dict.fromkeys(["Lic. state", "State"], "State licensed"),
    **dict.fromkeys(["License number", "License no."], "Driver license number"),
}


def reader(library):
    if library == "surefit":
        from surefit.documents import read

        return read
    import liteparse

    return liteparse.LiteParse(ocr_enabled=False, quiet=True, output_format="markdown", num_workers=1).parse


def cpu_seconds(library, folder):
    read, times = reader(library), []
    for _ in range(3):
        started = time.process_time()
        for path in folder.glob("*.pdf"):
            read(path)
        times.append(time.process_time() - started)
    return min(times)


def scores(shared):
    """The files at even places in the order of names were looked at while the reader was written."""
    paths = sorted((shared / SETS["tables"]).glob("*.pdf"))
    for name, half in {"development": paths[::2], "held out": paths[1::2], "all": paths}.items():
        with tempfile.TemporaryDirectory() as folder:
            for path in (each.with_suffix(suffix) for each in half for suffix in (".pdf", ".json")):
                Path(folder, path.name).symlink_to(path)
            print(
                f"{name:12}",
                subprocess.check_output([sys.executable, shared / "tables/score.py", folder], text=True),
                end="",
            )


def value(cell):
    text = "" if cell is None else str(cell).strip()
    bare = re.sub(r"[$,)]", "", text).replace("(", "-")
    return round(float(bare), 6) if re.fullmatch(r"-?\d+(\.\d+)?", bare) else text


def whole_rows(shared):
    """A row is whole if one line has all its values, each under its header."""
    for name, columns in COLUMNS.items():
        found, header = Counter(), None
        for line in reader("surefit")(shared / f"lists/{name}.pdf").text.split("\n"):
            cells = [SYNONYMS.get(cell.strip(), cell.strip()) for cell in line.split("|")]
            if set(columns.values()) <= set(cells):
                header = cells
            elif header and len(cells) == len(header):
                found[tuple(value(cells[header.index(title)]) for title in columns.values())] += 1
        items = map(json.loads, (shared / f"lists/{name}.jsonl").read_text("utf-8").splitlines())
        wanted = Counter(tuple(value(item[key]) for key in columns) for item in items)
        print(f"{name:12} {(wanted & found).total():,} of {wanted.total():,} rows whole")


def costs(shared, peer):
    for name, folder in SETS.items():
        ours, theirs = (
            float(subprocess.check_output([python, __file__, shared / folder, "--time", library]))
            for library, python in (("surefit", sys.executable), ("liteparse", peer))
        )
        print(f"{name:12} {ours:.2f} CPU seconds, {ours / theirs:.1f} times liteparse's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=lambda path: Path(path).resolve())
    parser.add_argument("--liteparse", metavar="PYTHON")
    parser.add_argument("--time", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.time:
        print(cpu_seconds(arguments.time, arguments.shared))
    else:
        scores(arguments.shared)
        whole_rows(arguments.shared)
        if arguments.liteparse:
            costs(arguments.shared, arguments.liteparse)
