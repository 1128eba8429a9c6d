import io
import json
import logging
import sys
from datetime import date
from decimal import Decimal

import pandas
import polars
import pytest

from surefit.base.errors import ContractError
from surefit.tables import read_inputs, read_rows, read_text

ROWS = [("007", "杭州今天多云，23度"), ("008", "北京有雨, 出门记得带伞")]
CLEAN = 'id,text\n007,杭州今天多云，23度\n008,"北京有雨, 出门记得带伞"\n'


@pytest.fixture
def save(tmp_path):
    def save(content, name="in.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


def read(source, **options):
    return [(item.id, item.text) for item in read_inputs(source, **options)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le", "utf-32"])
def test_encodings_are_found_and_a_guess_is_shown(save, caplog, encoding):
    with caplog.at_level(logging.WARNING, "surefit"):
        assert read(save(CLEAN, encoding=encoding)) == ROWS
    assert ("where it says '杭州" in caplog.text) == (encoding == "gbk")


@pytest.mark.parametrize(("text", "encoding"), [("杭州下雨", "gbk"), ("天氣很好", "big5")])
def test_one_foreign_row_after_megabytes_of_english(save, text, encoding):
    english = "It was sunny in Madrid, and the thermometer read 37 degrees in the shade. " * 1000
    rows = "".join(f'"{english}"\n' for _ in range(60))
    assert read(save(f"text\n{rows}{text}\n", encoding=encoding))[-1] == (61, text)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("台北今天多雲，氣溫二十度", "big5"),
        ("杭州", "gbk"),
        ("Price £5, or 6 €", "cp1252"),
        ("It’s 20°C", "cp1252"),
        pytest.param("Grüße an Frau Müller in Köln\n" * 50 + "Herr Sigurðsson", "cp1252", id="one foreign name"),
        ("Tänään sää on hyvä", "cp1252"),
        ("Un café à Zürich", "cp1252"),
        ("It’s 5 € für Müller", "cp1252"),
        ("As ações de São Paulo", "cp1252"),
        ("\x1b[31mred\x1b[0m", "utf-8"),
        ("\x1b[31mred\x1b[0m\x00", "utf-8"),
        pytest.param("It was warm in Madrid.\n" * 300 + "a\x00b\x00c is odd", "utf-8", id="stray NULs"),
        ("\nIt was warm in Madrid.", "utf-16-le"),
        ("杭州今天多云，气温二十度\x00", "utf-8"),
    ],
)
def test_read_text(save, text, encoding):
    assert read_text(save(text + "\r\n", encoding=encoding)) == text + "\n"


@pytest.mark.parametrize("english", [0, 3000])
@pytest.mark.parametrize(("text", "encoding"), [("发货太慢了", "gbk"), ("出貨太慢了", "big5")])
def test_english_rows_do_not_outvote_a_chinese_one(save, text, encoding, english):
    rows = "It was sunny in Madrid and warm in the shade.\n" * english
    assert read(save(f"text\n{rows}{text}\n", encoding=encoding))[-1][1] == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Сегодня в Москве облачно", "cp1251"),
        ("오늘 서울은 흐리고 기온은 20도입니다", "cp949"),
        ("今日は東京で雨が降っています", "cp932"),
        ("Jutro będzie padać w Gdańsku. W Łodzi zaświeci słońce", "cp1250"),
        ("Muğla ve İzmir için yarın sağanak yağış bekleniyor", "cp1254"),
        ("Az első hétfő", "cp1250"),
        ("A következő idő", "cp1250"),
        ("Die Größe für Müller ändert sich", "mac_roman"),
        ("好", "gbk"),
    ],
)
def test_an_encoding_that_could_be_another_must_be_named(save, text, encoding):
    file = save(f"id,text\n1,{text}\n", encoding=encoding)
    with pytest.raises(ContractError, match=r"is not UTF-8. It may be .*encoding="):
        read(file)
    assert read(file, encoding=encoding) == [("1", text)]


@pytest.mark.parametrize("bad", [b"\xe9", b"\x92", b"\xff", "杭".encode()[:2]])
@pytest.mark.parametrize("rows", [1, 30_000])
@pytest.mark.parametrize("text", ["杭州今天多云", "Un café à Zürich", "Сегодня облачно"])
def test_a_bad_byte_in_utf8_is_refused_with_its_place(save, text, rows, bad):
    good = ("text\n" + f"{text}\n" * rows).encode()
    with pytest.raises(ContractError, match=f"line {rows + 2}, is not utf-8 text.* offset {len(good) + 1:,} "):
        read(save(good + b"x" + bad + b" y\n"))


def test_a_bad_byte_long_before_the_rest_does_not_decide_the_encoding(save):
    with pytest.raises(ContractError, match="line 2, is not utf-8"):
        read(save(b"text\nIt\x92s\n" + b"It was warm in Madrid.\n" * 50_000 + "杭州今天多云\n".encode()))


def test_a_named_encoding_wins_and_bad_bytes_name_their_line(save):
    assert read(save("text\n東京です\n", encoding="shift_jis"), encoding="shift_jis") == [(1, "東京です")]
    assert read(save(CLEAN, encoding="utf-8-sig"), encoding="UTF8") == ROWS
    with pytest.raises(ContractError, match="line 5002, is not utf-8"):
        read(save(b"text\n" + b"fine\n" * 5000 + b"\xff\n"), encoding="utf-8")
    with pytest.raises(ContractError, match="unknown encoding"):
        read(save(CLEAN), encoding="hex")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("text,", "text"),
        CLEAN.replace("id,text", " ID , Text "),
        CLEAN.replace("\n008", "\n\n,\n   \n008") + "\n\n",
        CLEAN.replace("\n008", "\nid,text\n008"),
        f"```csv\n{CLEAN}```\n",
        "天气记录,\n,\n" + CLEAN,
        '"Weather" report, March\n' + CLEAN,
        "# Exported: today\n# Source: a; b\n" + CLEAN,
        "id;text\n007;杭州今天多云，23度\n008;北京有雨, 出门记得带伞",
        "sep=|\nid|text\n007|杭州今天多云，23度\n008|北京有雨, 出门记得带伞",
        "text\tid\n杭州今天多云，23度\t007\n北京有雨, 出门记得带伞\t008",
        'id, text\n007, 杭州今天多云，23度\n008, "北京有雨, 出门记得带伞"',
        '"id", "text"\n"007", "杭州今天多云，23度"\n"008", "北京有雨, 出门记得带伞"',
        ',id,,text\n,007,,杭州今天多云，23度\n,008,,"北京有雨, 出门记得带伞"',
    ],
)
def test_csv_as_people_save_it(save, content):
    assert [item.cells for item in read_inputs(save(content))] == [{"id": id, "text": text} for id, text in ROWS]


def test_line_breaks_and_long_cells(save):
    long = "长" * 200_000
    items = list(read_inputs(save(f'id,text\r\na,"Dear Bo,\r\n\r\nThanks, ""Al"""\r\nb,{long}\r\n')))
    assert [(item.line, item.text) for item in items] == [(2, 'Dear Bo,\n\nThanks, "Al"'), (5, long)]


@pytest.mark.parametrize(
    "header",
    [
        "text",
        "review",
        "用户评论",
        "Review Text",
        "call_log",
        "Report\n\ntext",
        "# Exported: today\n# Source: shop\ntext",
    ],
)
def test_one_column_needs_no_quotes(save, header):
    content = f'{header}\nHot, dry\n\n"Wet, cold"\n""\nMild; calm\nFog\n'
    assert read(save(content)) == [(1, "Hot, dry"), (2, "Wet, cold"), (3, ""), (4, "Mild; calm"), (5, "Fog")]


def test_no_column_hides_another(save):
    [row] = read_rows(save(",note,note,text\n0,a,b,c\n"), wanted=["text"])
    assert row.cells == {"column 1": "0", "note": "a", "note (2)": "b", "text": "c"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,text\n1,a\n2,"b\n3,c\n', "line 3: a quote"),
        ('id,text\n1,"a\n2,b\n3,"c"\n', "line 2: a quote"),
        ('id,text\n1,"a\n2,b, c\n3,size 5"\n', "line 2: .* runs on to line 4"),
        ('text,id\n"a,r1\nb",r2\n', "line 2: .* runs on to line 3"),
        ('id\ttext\na\t"x\nb\ty"\n', "line 2: .* runs on to line 3"),
        ('id,"text\n1,a\n2,b\n', "quote"),
        ('id,text,"note\n1,a,x\n2,b,"y"\n3,c,z\n', "quote"),
        ('text\n"a\nb\n', "line 2: a quote"),
        ("id,text\n1,a\n2,b, c\n", "line 3: this row has 3 cells"),
        ("id,text,note\n1,a,\n2,b, c,\n", "line 3: this row has 4 cells"),
        ("id,text\n1,a\nb\n2,c\n", "line 3: this row has 1 cell,"),
        ("id,text\n1,a\n,b\n", "line 3: the id .* is empty"),
        pytest.param(",\n" * 200 + "id,text\n1,a\n", "no header in its first 100 lines", id="late header"),
        ("id,Text,TEXT\n1,a,b\n", "more than one column"),
        ("title,body\na,b\n", 'no column "text".*"title", "body"'),
        ("kind,body\nlink,a\ntext,b\nlink,c\n", 'no column "text"'),
        ("kind,body\nlink,a\n\ntext,b\nlink,c\n", 'no column "text"'),
        ("杭州今天多云，23度\n北京有雨\n", "may be a header or the first text"),
        ("杭州今天多云\n北京有雨\n", "may be a header or the first text"),
        ("很好\n太差了\n", "may be a header or the first text"),
        ("Great product\nBroke at once\n", "may be a header or the first text"),
    ],
)
def test_what_is_ambiguous_is_refused(save, content, message):
    with pytest.raises(ContractError, match=message):
        read(save(content))


def test_named_columns_and_templates(save):
    path = save("Order No,Title,Body\nA1,Hi,{Title}\nA2,,\n")
    assert read(path, column="title", id="order_no") == [("A1", "Hi"), ("A2", "")]
    assert read(path, template="{{{title}}}: {body}") == [(1, "{Hi}: {Title}"), (2, "")]
    for options in ({"template": "{titel}"}, {"template": "title"}, {"column": "title", "id": "no"}):
        with pytest.raises(ContractError, match="no column"):
            read(path, **options)


RECORDS = [{"id": 7, "text": "a\u2028b"}, {"ID": "007", "Text": None}]


@pytest.mark.parametrize("name", ["in.jsonl", "in.JSON"])
@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + "\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "[" + "\n,".join(map(json.dumps, RECORDS)) + "]",
        json.dumps({"id": [7, "007"], "text": ["a\u2028b", None]}),
        json.dumps({"id": {"0": 7, "1": "007"}, "text": {"1": None, "0": "a\u2028b"}}),
        json.dumps({"count": 2, "data": RECORDS}),
    ],
)
def test_json(save, name, content):
    assert read(save(content, name)) == [(7, "a\u2028b"), ("007", "")]


def test_a_json_row_may_leave_its_text_out(save):
    assert read(save('{"id": 1}\n{"id": 2, "text": "a"}', "in.jsonl")) == [(1, ""), (2, "a")]


def test_json_keeps_digits_and_lines(save):
    rows = list(read_rows(save('[\n{"a": 0.12345678901234567890},\n\n{"a": NaN}]', "in.json")))
    assert [(row.line, row.cells["a"]) for row in rows] == [(2, Decimal("0.12345678901234567890")), (4, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}\n\n{"text": "b\n', "line 3, column 10"),
        ('{"text": "a\n{"text": "b"}\n', "line 1,"),
        ('{"text": "a"}\n{"text": "a", "text": "b"}', "line 2: the key"),
        ('{"body": "a", "tags": []}', 'no column "text"'),
        ('{"text": "a"}\n5', "line 2: expected a text"),
        ('{"text": "a"}\n' * 200 + '{"id": 1, "text": "b"}', "line 201: this row has an id"),
        ('[{"text": "a"}, {"text": "b"}', "not valid JSON"),
        ("[" * 100_000, "line 1"),
    ],
    ids=range(8),
)
def test_broken_json_names_its_line(save, content, message):
    with pytest.raises(ContractError, match=message):
        read(save(content, "in.jsonl"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CLEAN, ROWS),
        ('{"id": 1, "text": "a"}\n', [(1, "a")]),
        ("[urgent] Hot, dry\n\nFog\n", [(1, "[urgent] Hot, dry"), (2, "Fog")]),
        ("text\nFog\n", [(1, "Fog")]),
        ("city, text\nOslo, Fog\n", [(1, "Fog")]),
        ("city,text\nOslo,Fog\n", [(1, "Fog")]),
        ("If late, text\nFog\n", [(1, "If late, text"), (2, "Fog")]),
        ("Fog\ntext\nRain\n", [(1, "Fog"), (2, "text"), (3, "Rain")]),
    ],
)
def test_standard_input_and_txt(monkeypatch, save, content, expected):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert read("-") == read(save(content, "in.txt")) == expected


def test_lines_of_prose_with_a_comma_each_are_no_table(save):
    lines = ["If late, text", "If early, call"]
    assert [text for _, text in read(save("\n".join(lines), "in.txt"))] == lines


def test_a_pipe_that_gave_nothing_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    with pytest.raises(ContractError, match="standard input has no rows"):
        read("-")


def test_frames_and_parquet(tmp_path):
    data = {"id": [2**60 + 1, 2], "Text": ["a", None], "day": [date(2024, 1, 2), None], "n": [float("nan"), 1.5]}
    polars.DataFrame(data).write_parquet(tmp_path / "in.parquet")
    frame = pandas.DataFrame(data)
    for source in (
        frame,
        frame.set_index("id"),
        frame.convert_dtypes(),
        polars.DataFrame(data),
        tmp_path / "in.parquet",
    ):
        assert [item.cells for item in read_inputs(source)] == [
            {"id": 2**60 + 1, "text": "a", "day": "2024-01-02", "n": None},
            {"id": 2, "text": None, "day": None, "n": 1.5},
        ]
    assert read(frame["Text"]) == read(polars.DataFrame(data)["Text"]) == [(1, "a"), (2, "")]


def test_iterables():
    chat = [{"role": "user", "content": "hi"}]
    assert read(iter(["a", "", chat, {"text": chat}])) == [(1, "a"), (2, ""), (3, chat), (4, chat)]
    with pytest.raises(ContractError, match="got dict"):
        read({"text": ["a"]})
    with pytest.raises(ContractError, match="expected a text"):
        read([object()])


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet", "in.pdf", "in.json"])
def test_a_file_that_is_not_what_it_says(save, name):
    with pytest.raises(ContractError, match=name):
        read(save("nonsense", name))


def test_a_missing_file(tmp_path):
    with pytest.raises(ContractError, match="No such file"):
        read(tmp_path / "in.csv")
