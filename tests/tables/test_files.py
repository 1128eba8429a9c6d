from pathlib import Path

import pytest

from surefit import ContractError
from surefit.tables import read_inputs


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/scans").mkdir(parents=True)
    return tmp_path.resolve() / "in"


def read(source, **options):
    return [(row.id, row.text) for row in read_inputs(source, **options)]


def named(folder, *names, **options):
    (folder / "rows.csv").write_text("id,File\n" + "".join(f"{id},{name}\n" for id, name in enumerate(names)))
    return [text for _, text in read(folder / "rows.csv", file_column="file", **options)]


def test_each_file_of_a_folder_is_a_row(folder):
    files = {"a.md": b"Fog", "b.txt": "杭州今天多云".encode("gbk"), "damaged.txt": "杭州".encode() + b"\xff"}
    files |= dict.fromkeys(["scans/c.PDF", "scans/d.png", "z.zip", ".DS_Store", "~$e.docx", "Thumbs.db"], b"x")
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / "gone.txt").symlink_to("nowhere")
    (folder / "loop").symlink_to(folder)
    paths = ["damaged.txt", "gone.txt", "loop", "scans/c.PDF", "scans/d.png", "z.zip"]
    assert read(folder) == [("a.md", "Fog"), ("b.txt", "杭州今天多云"), *((name, folder / name) for name in paths)]
    assert all(isinstance(cell, str) for row in read_inputs(folder) for cell in row.cells.values())
    with pytest.raises(ContractError, match="is a document"):
        read(folder, template="{id}: {text}")


def test_a_link_in_a_folder_reaches_outside_it_only_if_allowed(folder):
    (folder / "a.txt").write_text("Fog")
    (folder / "inside.txt").symlink_to("a.txt")
    (alias := folder.with_name("alias")).symlink_to(folder)
    assert read(alias) == [("a.txt", "Fog"), ("inside.txt", "Fog")]
    (folder.parent / "private.txt").write_text("Private")
    (folder / "z.pdf").symlink_to("../private.txt")
    with pytest.raises(ContractError, match=r"z\.pdf leads to .* outside .*allow_outside"):
        read(folder)
    assert read(folder, allow_outside=True)[-1] == ("z.pdf", folder / "z.pdf")


def test_a_table_names_files_in_its_own_folder(folder):
    names = ["scans/a.pdf", r" scans\b.pdf", "scans/../c.pdf", folder / "d.pdf", ""]
    paths = [folder / name for name in ("scans/a.pdf", "scans/b.pdf", "c.pdf", "d.pdf")]
    assert named(folder, *names) == [*paths, ""]


@pytest.mark.parametrize("name", ["../other.pdf", "..\\other.pdf", "link.pdf", "up/other.pdf", "{parent}/other.pdf"])
def test_a_table_reaches_outside_its_folder_only_if_allowed(folder, name):
    (folder / "link.pdf").symlink_to("../other.pdf")
    (folder / "up").symlink_to("..")
    name = name.format(parent=folder.parent)
    with pytest.raises(ContractError, match=r"line 2: .* outside .*allow_outside"):
        named(folder, name)
    assert named(folder, name, allow_outside=True) == [folder.parent / "other.pdf"]


def test_in_python_a_path_is_a_file_and_a_string_is_text(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert read([Path("a.pdf"), "a.pdf", {"text": Path("b.pdf")}]) == [
        (1, folder / "a.pdf"),
        (2, "a.pdf"),
        (3, folder / "b.pdf"),
    ]
    assert read([{"scan": "a.pdf"}], file_column="scan") == [(1, folder / "a.pdf")]
    with pytest.raises(ContractError, match="not both"):
        read([{"scan": "a.pdf"}], file_column="scan", column="scan")
