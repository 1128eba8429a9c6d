"""What a page's reader brings along. Each scene writes the input files, and gives a stand-in for the model."""

import json
import re

from tests.documents.making import pdf


def invoices(folder):
    (folder := folder / "invoices").mkdir()
    pdf(folder / "july.pdf", "Invoice A-17, 3 July 2026\nGreen tea 1.250,00\nShipping 12,50\nTotal EUR 1.262,50")
    pdf(folder / "june.pdf", "Invoice A-09, 12 June 2026\nTeapots 340,00\nTotal EUR 340,00")
    (folder / "torn.pdf").write_bytes((folder / "june.pdf").read_bytes()[:100])
    tea, shipping = {"name": "Green tea", "amount": "1250.00"}, {"name": "Shipping", "amount": "12.50"}
    july = {"number": "A-17", "date": "2026-07-03", "items": [tea, shipping], "total": "1262.50"}
    june = {"number": "A-09", "date": "2026-06-12", "items": [{"name": "Teapots", "amount": "340"}], "total": "340"}
    return lambda text: july if "A-17" in text else june


def long_contract(folder):
    pages = ["Each party shall keep the terms of this agreement in confidence.\n" * 40] * 12
    pages[0] += "The buyer is Harbour Foods Ltd."
    pages[3] += "The buyer shall pay $2.5 million by 1 March 2027."
    pages[9] += "A last payment of $400,000 is due on 30 June 2027."
    pdf(folder / "agreement.pdf", *pages)
    payments = {
        "$2.5 million": {"amount": 2_500_000, "due": "2027-03-01"},
        "$400,000": {"amount": 400_000, "due": "2027-06-30"},
    }
    return lambda text: {
        "buyer": "Harbour Foods Ltd" if "Harbour" in text else None,
        "payments": [payment for words, payment in payments.items() if words in text],
    }


def bill(folder):
    rows = (f"T{number},Order {number} came with a broken lid." for number in range(1000))
    (folder / "tickets.csv").write_text("\n".join(["id,text", *rows]))
    order = {"type": "integer", "description": "The order's number"}
    (folder / "ticket.json").write_text(json.dumps({"properties": {"order": order}, "required": ["order"]}))
    return lambda text: {"order": int(re.search(r"\d+", text)[0])}


SCENES = {"invoices.md": invoices, "long-contract.md": long_contract, "bill.md": bill}
