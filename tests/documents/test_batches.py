import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import threading
import time
from typing import Annotated

import pytest
from pydantic import BaseModel

from surefit import ContractError, Extractor, Quoted
from surefit.batch import estimate_batch, run_batch
from surefit.config import JobConfig
from surefit.documents import ocr, reader
from surefit.documents.limits import Unreadable
from surefit.documents.pages import Page, pack
from surefit.exchange import Reply
from surefit.ledger import Ledger
from surefit.loading import load_examples
from surefit.replay import export, replay
from surefit.review import Queue
from surefit.split.cutting import cut
from tests.command import SUREFIT, run_surefit
from tests.documents.making import Reads, opened, pdf, picture

FILLER = "Nothing of note is said in this sentence.\n" * 30
SCHEMA = {
    "type": "object",
    "properties": {"totals": {"type": "array", "items": {"type": "integer", "x-quoted": True}}},
    "required": ["totals"],
}


class Bill(BaseModel):
    total: Annotated[int, Quoted]


def total_in(text):
    return {"total": int(found[-1]) if (found := re.findall(r"Total (\d+)", text)) else None}


def totals_in(text):
    return {"totals": list(map(int, re.findall(r"Total (\d+)", text)))}


def endings(batch):
    return {id: outcome.reason or outcome.data["total"] for id, outcome in batch.items()}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "in" / "sub").mkdir(parents=True)
    pdf(folder / "a.pdf", "Dear customer", "Total 1")
    (folder.parent / "b.txt").write_text("Total 2")
    return folder.parent


@pytest.fixture
def recognized(monkeypatch):
    """Stands in for OCR, which has tests of its own, and lists the pictures that it was given."""
    sizes = []

    def recognize(picture):
        sizes.append(picture.size)
        return Page("Total 3", words=pack([(0, 7, 0, 0.25, 0.875, 0.5)]))

    monkeypatch.setattr(ocr, "recognize", recognize)
    return sizes


def test_a_file_is_paid_for_once_and_again_when_it_changes(folder, ledger, monkeypatch):
    extractor = Extractor(Bill, model := Reads(total_in), ledger=ledger)
    assert endings(run_batch(extractor, folder)) == {"b.txt": 2, "sub/a.pdf": 1}
    with monkeypatch.context() as patch:
        patch.setattr(reader, "content", None)
        assert [each.spans["total"].page for each in run_batch(extractor, folder)] == [None, 2]
    assert len(model.asked) == 2
    pdf(folder / "sub/a.pdf", "Total 5")
    assert endings(run_batch(extractor, folder)) == {"b.txt": 2, "sub/a.pdf": 5}
    assert len(model.asked) == 3


def test_a_file_is_read_only_when_its_row_is_in_flight(tmp_path, monkeypatch):
    events, content = [], reader.content
    monkeypatch.setattr(reader, "content", lambda file: events.append("read") or content(file))
    paths = [pdf(tmp_path / f"{number}.pdf", f"Total {number}") for number in range(3)]
    run_batch(Extractor(Bill, Reads(lambda text: events.append("sent") or total_in(text))), paths, concurrency=1)
    assert events == ["read", "sent"] * 3


def test_a_file_that_changes_while_it_waits_is_not_kept_under_its_old_hash(tmp_path, ledger):
    paths = [pdf(tmp_path / f"{number}.pdf", f"Total {number}") for number in (1, 2)]
    meddling = Reads(lambda text: pdf(paths[1], "Total 9") and total_in(text))
    assert endings(run_batch(Extractor(Bill, meddling), paths, ledger=ledger, concurrency=1)) == {1: 1, 2: "unreadable"}
    pdf(paths[1], "Total 2")
    assert endings(run_batch(Extractor(Bill, Reads(total_in)), paths, ledger=ledger)) == {1: 1, 2: 2}


def test_a_scan_goes_through_ocr_once_and_never_for_an_estimate(folder, ledger, recognized):
    pdf(folder / "mixed.pdf", "Dear customer", picture("Total 3"))
    shutil.copy(folder / "mixed.pdf", folder / "copy.pdf")
    extractor = Extractor(Bill, model := Reads(total_in), ledger=ledger, ocr=True)
    assert (estimate_batch(extractor, folder).to_send, recognized) == (4, [])
    assert endings(run_batch(extractor, folder))["mixed.pdf"] == 3
    assert estimate_batch(extractor, folder).to_send == 0
    assert extractor.replace(instructions="Take care.")(folder / "mixed.pdf").spans["total"].page == 2
    assert recognized == [(640, 200)]
    assert not any(message.images for request in model.asked for message in request.messages)


def test_ocr_that_was_stopped_goes_on_at_the_next_page(tmp_path, ledger, recognized, monkeypatch):
    path = pdf(tmp_path / "a.pdf", *(picture(size=(100 + number, 100)) for number in range(4)))
    extractor, recognize = Extractor(Bill, Reads(total_in), ledger=ledger, ocr=True), ocr.recognize
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ocr, "recognize", lambda picture: recognize(picture) if len(recognized) < 2 else 1 / 0)
        extractor(path)
    file = extractor(path).input
    assert [width for width, _ in recognized] == [100, 101, 102, 103]
    assert [page for page, _ in reader.boxes(Ledger(ledger), file, 0, 100)] == [1, 2, 3, 4]


def test_a_scan_needs_ocr_for_a_quoted_value_or_a_model_without_vision(tmp_path):
    path = pdf(tmp_path / "a.pdf", "Dear customer", picture("Total 3"))
    blind = Reads(total_in)
    blind.takes_images = False
    for contract, model in ((Bill, Reads(total_in)), ({"total": int}, blind)):
        with pytest.raises(ContractError, match="--ocr"):
            Extractor(contract, model)(path)
        assert not model.asked


def test_an_unreadable_row_is_tried_again_and_the_password_is_kept_nowhere(tmp_path, ledger):
    rows = [pdf(tmp_path / "a.pdf", "Total 1", password="sesame"), tmp_path / "b.pdf"]
    extractor = Extractor(Bill, Reads(total_in), ledger=ledger)
    assert endings(run_batch(extractor, rows)) == {1: "unreadable", 2: "unreadable"}
    pdf(rows[1], "Total 2")
    opening = extractor.replace(password="sesame")
    assert endings(run_batch(opening.replace(retries=1), rows)) == {1: 1, 2: 2}
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.glob("surefit.db*"))
    assert b"sesame" not in pickle.dumps(opening)


def test_examples_may_be_files(folder, recognized):
    picture("Total 3").save(folder / "c.png")
    (table := folder / "examples.csv").write_text("file,expected\nsub/a.pdf,1\nc.png,3\n")
    with pytest.raises(ContractError, match=r"c\.png needs OCR"):
        Extractor(Bill, Reads(total_in), examples=load_examples(table, Bill))
    Extractor(Bill, model := Reads(total_in), examples=load_examples(table, Bill), ocr=True)("Total 7")
    assert [each.content for each in model.asked[0].messages[1::2]] == [
        "Dear customer\n\nTotal 1",
        "Total 3",
        "Total 7",
    ]


def test_a_scan_among_the_examples_is_read_once(folder, ledger, recognized):
    picture("Total 3").save(folder / "c.png")
    (table := folder / "examples.csv").write_text("file,expected\nc.png,3\n")
    (schema := folder / "bill.json").write_text(json.dumps(Bill.model_json_schema()))
    job = JobConfig(schema=str(schema), examples=table, ocr=True)
    extractors = [
        job.extractor(Reads(total_in), open_ledger=lambda: Ledger(ledger)),
        job.extractor(Reads(total_in), open_ledger=lambda: Ledger.rehearsal(ledger)),
        Extractor(Bill, Reads(total_in), examples=load_examples(table, Bill), ocr=True, ledger=ledger),
    ]
    assert [each.plan.examples[0].text for each in extractors] == ["Total 3"] * 3
    assert len(recognized) == 1


def test_a_correction_follows_the_content_and_teaches_later_runs(folder, ledger):
    extractor = Extractor(Bill, Reads(lambda text: {"total": 99}), ledger=ledger, retries=0)
    run_batch(extractor, folder / "sub/a.pdf")
    queue = Queue(ledger, Bill)
    [item] = queue.items()
    assert (item.id, item.text) == ("a.pdf", "Dear customer\n\nTotal 1")
    queue.resolve(item, {"total": 1})
    assert extractor((folder / "sub/a.pdf").rename(folder / "renamed.pdf"), id="a.pdf").status == "reviewed"
    extractor.replace(model=(model := Reads(total_in)), learn=True)(pdf(folder / "new.pdf", "Total 8"))
    assert model.asked[0].messages[1].content == item.text


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_spans_box_is_where_its_value_is_printed(tmp_path, ledger, rotation):
    page = {
        "drawn": "BT /F 11 Tf 50 700 Td (Total 41, and again ) Tj 1 0 0 rg (41) Tj ET",
        "more": f"/Rotate {rotation}",
    }
    outcome = Extractor(Bill, Reads(total_in), ledger=ledger)(pdf(tmp_path / "a.pdf", "Dear customer", page))
    store, file = Ledger(ledger), outcome.input
    start = reader.read(file["file"]).text.rindex("41")
    [(number, box)] = reader.boxes(store, file, start, start + 2)
    image = opened(reader.page_image(store, file, number))
    inside = image.crop([edge * side for edge, side in zip(box, image.size * 2, strict=True)])
    (least_red, _), (least_green, _), _ = inside.getextrema()
    assert (reader.pictured_pages(store, file), number) == ([1, 2], 2)
    assert least_green < 60 < 180 < least_red
    (tmp_path / "a.pdf").unlink()
    assert reader.boxes(store, file, start, start + 2) == [(number, box)]
    with pytest.raises(Unreadable, match="no such file"):
        reader.page_image(store, file, 1)


def test_a_span_in_a_scan_has_its_share_of_the_lines_box(tmp_path, ledger, recognized):
    outcome = Extractor(Bill, Reads(total_in), ledger=ledger, ocr=True)(pdf(tmp_path / "a.pdf", "Dear", picture()))
    assert reader.boxes(Ledger(ledger), outcome.input, *outcome.spans["total"]) == [(2, (0.75, 0.25, 0.875, 0.5))]


def test_replay_needs_the_files_only_to_send_them(tmp_path, ledger):
    def sloppy(text):
        return Reply(f"```json\n{json.dumps(total_in(text) if text else {'total': 3})}\n```")

    (project := tmp_path / "project").mkdir()
    pdf(project / "long.pdf", "Total 1", FILLER, "Total 4")
    picture("Total 3").save(project / "scan.png")
    extractor = Extractor({"total": int}, Reads(sloppy), split=600)
    assert endings(run_batch(extractor, project, ledger=ledger)) == {"long.pdf": 4, "scan.png": 3}
    assert export(ledger, project / "cases.jsonl").added == 2
    cases = project.rename(tmp_path / "moved") / "cases.jsonl"
    (live := replay(cases, extractor.replace(split=900), live=True)).save()
    assert live.passed
    (cases.parent / "long.pdf").unlink()
    assert not replay(cases, extractor).changes
    stricter = {"type": "object", "properties": {"total": {"type": "integer", "maximum": 3}}, "required": ["total"]}
    assert [change.id for change in replay(cases, stricter).regressions] == ["long.pdf"]
    with pytest.raises(ContractError, match="gone or has changed"):
        replay(cases, extractor, live=True)


@pytest.fixture
def command(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    server.answer = lambda body: totals_in(body["messages"][-1]["content"])
    return ["--schema", "schema.json", "--model", "openai:m", "--base-url", server.url]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_command_lists_what_it_could_not_read(tmp_path, folder, command):
    (folder / "broken.pdf").write_text("no PDF")
    pdf(folder / "locked.pdf", "Total 6\nTotal 7", password="sesame")
    options = ["--out", "out.jsonl", "--password-variable", "PDF_PASSWORD", "--explode", "totals"]
    done = run_surefit("run", "in", *command, *options, cwd=tmp_path, env=os.environ | {"PDF_PASSWORD": "sesame"})
    assert [each["id"] for each in lines(tmp_path / "out.jsonl")] == ["b.txt", "locked.pdf", "locked.pdf", "sub/a.pdf"]
    [failure] = lines(next(tmp_path.glob("out.fail*")))
    assert (failure["id"], failure["reason"], "unreadable" in done.stderr) == ("broken.pdf", "unreadable", True)


def test_the_command_takes_a_column_of_files_or_one_file(tmp_path, folder, command):
    pdf(tmp_path / "outside.pdf", "Total 9")
    (folder / "rows.csv").write_text("id,file\nx,sub/a.pdf\ny,../outside.pdf\n")
    run = ["run", "in/rows.csv", *command, "--file-column", "file", "--out", "out.jsonl"]
    assert "--allow-outside" in run_surefit(*run, cwd=tmp_path).stderr
    run_surefit(*run, "--allow-outside", cwd=tmp_path)
    found = [(each["value"]["totals"], each["spans"]["totals[0]"]["page"]) for each in lines(tmp_path / "out.jsonl")]
    assert found == [([1], 2), ([9], 1)]
    assert json.loads(run_surefit("ask", "--file", "outside.pdf", *command, cwd=tmp_path).stdout) == {"totals": [9]}


def test_after_a_kill_only_the_parts_in_flight_are_sent_again(tmp_path, server, command):
    text = "".join(f"Total {number}\n{FILLER[:420]}" for number in range(40))
    (tmp_path / "long.md").write_text(text)
    answer, release, places = server.answer, threading.Event(), iter(range(1000))
    server.answer = lambda body: (next(places) < 15 or release.wait()) and answer(body)
    run = ["run", "long.md", *command, "--split", "600", "--concurrency", "3", "--out", "out.jsonl"]
    with subprocess.Popen([*SUREFIT, *run], cwd=tmp_path) as process:
        while len(server.requests) < 18 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    release.set()
    assert run_surefit(*run, cwd=tmp_path).returncode == 0
    assert lines(tmp_path / "out.jsonl")[0]["value"] == {"totals": list(range(40))}
    assert len(server.requests) == len(cut(text, 600)) + 3


def test_a_file_is_read_as_the_kind_that_it_is_named_now(tmp_path, ledger):
    extractor = Extractor({"total": int}, model := Reads(lambda text: {"total": len(text)}), ledger=ledger)
    (path := tmp_path / "a.txt").write_text("<p>Total 5")
    assert run_batch(extractor, [path]) and endings(run_batch(extractor, [path.rename(tmp_path / "a.html")])) == {1: 7}
    assert len(model.asked) == 2


def test_a_page_that_was_corrected_as_a_text_keeps_its_correction(tmp_path, ledger, caplog, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    for name in "abc":
        (folder / f"{name}.html").write_bytes(f"<p>{name}: 本月应付的账单金额如下\r\n<p>Total 1".encode("gbk"))
    extractor = Extractor(Bill, Reads(lambda text: {"total": 99}), ledger=ledger, retries=0)
    with monkeypatch.context() as patch:  # as release 0.2.0 read a folder
        patch.setattr("surefit.tables.rows.TEXT_FILES", (".html",))
        run_batch(extractor, folder, encoding="gbk")
    with Queue(ledger, Bill) as queue:
        for item in list(queue.items())[:2]:
            queue.resolve(item, {"total": 1})
    (folder / "b.html").write_text("<p>Total 2")
    assert endings(run_batch(extractor, folder)) == {"a.html": 1, "b.html": "changed", "c.html": "ungrounded"}
    assert "Sending 1 row again" in caplog.text
    with Queue(ledger, Bill) as queue:
        assert sorted(item.id for item in queue.items()) == ["b.html", "c.html"]
