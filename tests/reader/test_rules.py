"""Each rule, on replies written to get round it."""

import json
import random
from decimal import Decimal

import pytest

from surefit import ParseError, parse
from surefit.reader import Limits, read, same
from tests.reader.support import check_any_text, data_of, is_object

A = {"a": 1}

READ = [
    # reasoning
    ('<THINKING>{"a": 2}</THINKING>{"a": 1}', A),
    ('<think>{"a": 2}</think>Hm.<thinking>[3, 4]</thinking>{"a": 1}<think>{"a": 5}</think>', A),
    ('<think>a <think> tag, and {"t": "</think>"} [</think>{"a": 1}', A),
    ('Maybe {"a": "unfini... no.\n</think>\n{"a": 1}', A),
    ('Maybe {"a": 2, "b\n</think>\n{"a": 1}', A),
    ('先试试 {"a": 2\n</think>\n{"a": 1}', A),
    ('{"a": ???} or {"a": 2} or {"a": 3, "a": 4} or [1e999]</think>{"a": 1}', A),
    ('"a": [2, 3]}</think>{"a": 1}', A),
    ('{"a": 2}</think>{"a": 3}</thinking>{"a": 1}', A),
    ("{'t': '<think> never closed'}", {"t": "<think> never closed"}),
    ("Sure: {“t”: “</think>{}”}", {"t": "</think>{}"}),
    ('{"a": 1 /* </think> */}', A),
    ('"drop </think> tags"', "drop </think> tags"),
    # one value
    ("<think>6 times 7</think>\n42", 42),
    ('```json\n"yes"\n```', "yes"),
    ("```true```", True),
    ("\ufeffNone\u3000", None),
    ("'好'", "好"),
    ('"a set is {a: b"', "a set is {a: b"),
    ('"no object here"', "no object here"),
    ('"hello {name} [1]"', "hello {name} [1]"),
    ('```json\n"{\\"a\\": 1}"\n```', A),
    (json.dumps("```json\n{'a': 1,}\n```"), A),
    ("'{\"a\": 1}'", A),
    ('"{"a": 1}"', A),
    # prose
    ('\'Tis done: {"a": 1}', A),
    ('"Oslo" it is: {"a": 1}', A),
    ("It's {x}, isn't it? [Don't] {{name}} [[Wiki]] [{y}] {\"a\": 1} :] (0, 1]", A),
    ('Objects open with { like so: {"a": 1}', A),
    ('[Nonetheless] [nullable] [-] [^1] [...] [#12] {#top} {"a": 1}', A),
    ('See [1, 2], [3-5], [6，7], ［8］, [[9]](url) and x[0].\n{"a": 1}\n[1] Smith\n[2]', A),
    ('{"a": 1}, which I checked; "a": the count.', A),
    ('{"a": 1}\n\n"a": is the count, and "}" ends it.', A),
    ('关于“苏州”：{"a": 1}，说明：无。', A),
    ('print(json.dumps({"a": 1}, indent=2))', A),
    ('[Answer: {"a": 1}]', A),
    ('{"a": 1, "b": 2.0} or {b: 2, a: 1.0}', {"a": 1, "b": 2}),
    # repairs
    ("{ // it ends with }\n # and [\n /* { */ a /* k */ : 1 , /* ] */ }", A),
    ('{"a": "x" // not "y"\n, "b": 1# one\n}', {"a": "x", "b": 1}),
    ("{'a': 'x' # it's x\n}", {"a": "x"}),
    ('{"a": 1 // old Mac\r"b": 2}', {"a": 1, "b": 2}),
    ("{नाम: 1, ชื่อ: 2, имя: 3, اسم: 4, 名前: 5}", {"नाम": 1, "ชื่อ": 2, "имя": 3, "اسم": 4, "名前": 5}),
    ("{$ref: 1, first-name: 2, _x.y: 3, 2024: 4}", {"$ref": 1, "first-name": 2, "_x.y": 3, "2024": 4}),
    ("{true: None, nullable: False}", {"true": None, "nullable": False}),
    ("\u200b｛\u00a0\u2060a\ufeff：\u30001\u200e｝", A),
    ('{‘a’: “say "hi", it’s ‘fine’”}', {"a": 'say "hi", it’s ‘fine’'}),
    ("{'a': 'x\\\\', 'b': '\\\"\\u4e2d'}", {"a": "x\\", "b": '"中'}),
    ('[{"a": 1}{"a": 1}\n[2] [3]]', [A, A, [2], [3]]),
    ("{a: true\nb: 'x' // c\nc: {}\r\nd: -1}", {"a": True, "b": "x", "c": {}, "d": -1}),
    ('{"a": 1, "a": 1.0}', A),
    ('{"t": "\\\\frac \\\\\\\\beta \\f1 \\b中 \\u000crac"}', {"t": "\\frac \\\\beta \f1 \b中 \frac"}),
    ('{"a": 3 // 3 items\n, "b": 18 // 2024 reading\n, "c": 1, // 2\n}', {"a": 3, "b": 18, "c": 1}),
    ('{"n": [1，2，30，4000，500， 600，0.5，700]}', {"n": [1, 2, 30, 4000, 500, 600, 0.5, 700]}),
    # numbers
    ('{"n": [1.10101199003077777e17, 6.022e23]}', {"n": [110101199003077777, 6.022e23]}),
    ('{"n": 9007199254740993.0}', {"n": 9007199254740993}),
    ('{"n": [0e999, -0.0e-999, 5e-324, 1e308]}', {"n": [0, 0, 5e-324, 1e308]}),
    ('{"n": -' + "9" * 4300 + "}", {"n": 1 - 10**4300}),
]

REFUSED = {
    "empty": [" \n\u3000\u2060\u00a0\u200d"],
    "no_json": [
        "<think>{}</think>",
        '{"a": 1}</think>',
        "As [1] and [2] say, no.",
        "The answer is 42.",
        "23度",
        "```json\n```",
        "[apple, pear] {x}",
    ],
    "truncated": [
        '<think>{"a": 1}',
        '{"a": 1}<thinking>wait',
        '<thinking></think>{"a": 1}',
        '<think>{"t": "</think>"} so {"a": 1}',
        '{"t": "strip </think> {} and',
        '{"t": "strip </think> {}"',
        "{'t': '</think>[2, 3]",
        '"strip </think> {}',
        '{"a": 1} {',
        '{"a": 1} ［ \n',
        '{"a": 1} Answer: {ci',
        '{"a": 1} Answer: [tr',
        '{"a": 1} {"a": 2} {"a"',
        "```json\n{\n```\nDone.",
        '```json\n{"a": [1, 2]\n```\n}',
        '```json\n{"a": tru\n```',
        '{"a": 1\n``',
        '{"a": 1 // }',
        '{"a": 1.',
        '{"a": -',
        '{"a": "\\ud83d',
        '{"a": "x\\',
        "{“a”: “x",
    ],
    "syntax": [
        # values that are not JSON
        *["NaN", "undefined", "1e999", "007", '"\\ud83d"', "[NaN]", "[-Infinity]", "[+1]", "[.5]", "[1-3]"],
        *['{"a": %s}' % value for value in ["1e-999", "-1e400", "0." + "0" * 400 + "1", "9" * 400 + ".5", "0x1F"]],  # noqa: UP031
        *['{"a": %s}' % value for value in ["1,000", "1/2", "5%", "12 kg", "１２", "1.2.3", "f(1)", "TRUE", "1."]],  # noqa: UP031
        *['{"a": 3#楼,\n"b": 1}', '{"a": 10//3\n}', '{"a": #fff,\n"b": 1}', '{"a": 2024-01-02}', "[1,000]"],
        *['{"a": 10 // 2\n}', '{"a": 10 // 2, "b": 1\n}', "[7.5 // (1 + 2) // half\n]", '{"a": 10 // 2 = 5\r\n}'],
        *["[12，500]", "[1, -3，200.5]", '{"a": [1，234，567]}', "[110101199003077777.5]"],
        # holes and neighbours
        *["[, 1]", "[1,, 2]", '{"a": 1,, "b": 2}', '{"a"}', '{"a":, "b": 1}', '{"a": 1, ...}', "[1, [,]]"],
        *['["a"\n"b"]', "[1\n2]", "[[1]\n2]", "[1\n[2]]", '{"a": [1}', '{"a": 1]', '{"a": "x"\n"y"}'],
        # quotes
        '{"a": "x, "b": "y"}',
        '{"a": "x,\n "b": 1}',
        "{“a”: “x, “b”: 1}",
        '{“a”: “x", "b": "y”}',
        '{"t": "the "#1" seller"\n}',
        '{"t": "<a href="//x.org">x</a>",\n"b": 1}',
        '{"t": "a 5" # 3 bolt",\n"b": 1}',
        '{"code": "print("}") twice"}',
        # escapes
        *['["\\beta"]', '["\\\\\\frac"]', '{"\\frac": 1}', "['C:\\data\\new']", '["\ud83d"]', '["\x0crac"]'],
        *['["\\ud83d\\u0041"]', '["\\u+123"]', '["\\u１２３４"]', json.dumps('{"a": "\\frac"}')],
        # pieces of a larger value
        '"a": {"b": 1}',
        "'a'：\n['x']",
        '{"a": 1} // one\n, "b": 2',
        "{a: 1}, b: 2}",
        '{"a": 1}\n"b": 2}',
        '["a"], "b"]',
        "[[1, 2], 3, 4]]",
        '{"a": {}\n"b": 1}\n}',
        'See [Note].\n{"a": 1}\n]',
        '[oops, {"a": 1}]',
        '[..., {"a": 1}',
        '{first name: {"a": 1}}',
        '{ first name: {"a": 1}}',
        '{「名」: "x", b: {"a": 1}',
        '{first name: "see {} here"}',
        '{{"a": {"b": 1}}',
        'Here: "{\\"a\\": [2, 3]}"',
        # the leftmost fault decides, and only a lone tag outside strings clears it
        '{"a": ?} {"a": 1',
        '{"a": 1} {"a": 2} {"a": ?}',
        '{"a": ?}<think>fix it</think>{"a": 1}',
        '{"a": ?, "t": "</think> {}"}',
        '{"a": ?, "t": "</think> {} and',
        '```json\n{"a": ?, "t": "</think> {}"\n```',
        '{"t": "</think> {}"<|im_end|>',
        '{"t": "\\d </think> {}"',
        '{"t": "use </think> {"a": 1} like so"}',
    ],
    "ambiguous": [
        '{"a": 1} {"a": true}',
        '{"a": 1} []',
        '{"a": 1}\n[2, 3]',
        '{"a": 1} [2, 3]',
        '[2, 3]{"a": 1}',
        'A: [2, 3] B: {"a": 1}',
        '{"a": 1}\n- [ ] done',
        '{"x": [{"a": 1, "\\u0061": 2}]}',
        "{a: [1], 'a': [1, 1]}",
        '{"a": 1, "a": 2, "b',
        json.dumps('{"a": 1} {"a": 2}'),
    ],
    "too_large": ["[" * 201 + "]" * 201, "[" * 100_000, '{"a":' * 201, "9" * 4301, "[0." + "1" * 100_000 + "]"],
}


def short(value):
    return ascii(value)[:50] if isinstance(value, str) else ""


def refusal(text, accepts=is_object, **options):
    with pytest.raises(ParseError) as caught:
        read(text, accepts=accepts, **options)
    return caught.value


@pytest.mark.parametrize(("text", "value"), READ, ids=short)
def test_reads(text, value):
    assert same(data_of(text, is_object), value)
    check_any_text(text)


@pytest.mark.parametrize(
    ("reason", "text"), [(reason, text) for reason in REFUSED for text in REFUSED[reason]], ids=short
)
def test_refuses(reason, text):
    assert refusal(text).reason == reason
    check_any_text(text)


def test_a_string_that_the_contract_takes_is_not_decoded():
    assert data_of('"{\\"a\\": 1}"') == '{"a": 1}'


def test_a_citation_that_the_contract_takes_is_a_candidate():
    assert data_of("The answer is [7].") == [7]
    assert refusal("By [1], it is [7].", lambda data: True).reason == "ambiguous"
    assert data_of("By [1], it is [7, 8].", lambda data: len(data) == 2) == [7, 8]


@pytest.mark.parametrize(
    "text",
    [
        *["I cannot answer, see [12, 7].", "No data [9, 4].", "详见[12, 7]。", "The source is, see [3, 3]"],
        *["Sorry, I cannot help [1].", "抱歉，无法回答[2]。", "No data [1, 2].", "No data [3], as I said [3]."],
        *["I can't say what it is [1].", "No.\nSources: [1]", "无。来源：[1]", "No.\n[1] Smith, 2020", "[1]: http://x"],
        *["See [[1]](url)", "Use x[0]", "A score lies in [0, 1]", '"Sorry [1]."'],
        *[
            "- [ ] todo",
            "* [] a\n* [] b",
            "1. [ ] 买菜",
            "[ ] todo",
            "- [x] a\n- [ ]",
            "Tick [ ] here",
            "Give me int[]",
        ],
    ],
)
def test_a_citation_or_a_box_is_no_list(text):
    with pytest.raises(ParseError):
        parse(text, list)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "[7]",
            "[7]<|im_end|>",
            "Here:\n[7]\nDone.",
            "ids: [7]",
            "答案是[7]。",
            "<answer>[7]</answer>",
            "It is `[7]`.",
        ],
        *["```json [7]```", "<think>x</think>[7]", "The primes are [2, 3, 5].", "I found [9, 4].", "In [1998, 2004]."],
        *["[1, 2] are the ids", "[]", "[ ]", "None, so [].", "没有，返回[]", "```json[]```", "[] (none found)"],
    ],
)
def test_a_short_list_that_is_given_as_the_answer_is_read(text):
    assert parse(text, list).value == json.loads(text[text.index("[") : text.index("]") + 1])


@pytest.mark.parametrize(
    "body",
    [
        *[r"$\theta \times \nu$", r"3\times4", r"$\nu$", r"$a\ne b$", r"x \neq y", r"a \to b", r"\tau = 3", r"\rho"],
        *[r"5\text{kg}", r"\\left(x\right)", r"$$h\nu$$", r"\\(x\to0\\)", r"角度为\theta。", r"$\tan x$", r"\nabla f"],
        *[r"D:\new\table", r"D:\new", r"Saved in C:\temp.", r"文件在E:\reports里", r"c:\notes.txt", r".\tests\run.py"],
        *[r"C:\\Users\\me\test.txt", r"%APPDATA%\npm", r"\\nas\team", r"Go to:\nC:\tools", r"Option C:\new\table"],
    ],
)
def test_a_lost_backslash_is_refused(body):
    for text in (f'{{"a": "{body}"}}', f"['{body}']", f'"{body}"'):
        assert "before a letter" in str(refusal(text))
    assert data_of(json.dumps([body])) == [body]


@pytest.mark.parametrize(
    "text",
    [
        *["one\ntwo\nand three\r\nend", "Note:\nuse it", "Q:\nare you?\nA:\nall good", "Option C:\nuse less"],
        *["A:\napple\nB:\negg\nC:\nonion\nD:\nolive", "Australia\tau\nan\to", "Costs $5\ne.g. $6", "$3\nu owe $4"],
        *[
            "if x:\n\treturn y\nelse:\n\traise",
            "for k in d:\nuse(k)",
            "$$\ne^x\n$$",
            "Let\nu = 1\ne = 2",
            "名称\t数量\n伞\t2",
        ],
        *["$\\theta$\nand $\\nu$", "C:\\a.txt\nindex.js", "Wait...\nand then", "x:\t1\ny:\tnone", "echo $a\ne=$b"],
    ],
)
def test_ordinary_line_breaks_and_tabs_are_kept(text):
    assert data_of(json.dumps([text])) == data_of(f"[{json.dumps(text)},]") == [text]


@pytest.mark.parametrize("number", ["2.0000000000000000001", "1.99999999999999999", "123456789012345.001"])
@pytest.mark.parametrize("form", ["%s", '{"n": %s}', "{n: [%s]}"])
def test_a_fraction_that_a_float_would_lose_is_no_integer(number, form):
    def spec(kind):
        return {"%s": kind, '{"n": %s}': {"n": kind}}.get(form, {"n": [kind]})

    with pytest.raises(ParseError, match=f"schema.*{number}"):
        parse(form % number, spec(int))
    assert repr(float(number)) in repr(parse(form % number, spec(float)).value)


def test_a_refused_list_of_numbers_is_no_citation_beside_another():
    assert refusal("Like [1, 2], so [3, 400].", lambda data: max(data) < 100).reason == "ambiguous"


@pytest.mark.parametrize("text", ["[1]", "<think></think> [1]", "```json\n[1]\n```", "It is [1, 2]."])
def test_a_citation_that_is_the_only_answer_is_left_to_validation(text):
    assert data_of(text, is_object)[0] == 1


def test_the_contract_is_not_asked_about_a_plain_answer():
    assert data_of('Here: {"a": [1]}', accepts=None) == {"a": [1]}


@pytest.mark.parametrize("exact", [False, True])
def test_only_an_exact_echo_is_ignored(exact):
    options = {"schemas": [{"type": "object"}, {"type": "number", "minimum": 0.1}], "exact": exact}
    assert data_of("{minimum: 0.1, type: 'number'} so {'a': 1}", **options) == A
    assert refusal('{"type": "object"}', **options).reason == "schema"
    assert refusal('{"type": "array"} {"a": 1}', **options).reason == "ambiguous"


@pytest.mark.parametrize("comma", ["", ","])
def test_exact_keeps_the_digits(comma):
    data = data_of(f"[0.1234567890123456789012345678901234567890, 1.10, 2e3, 7{comma}]", exact=True)
    assert repr(data) == repr(
        [Decimal("0.1234567890123456789012345678901234567890"), Decimal("1.10"), Decimal("2e3"), 7]
    )


def test_repairs_have_kinds_and_positions():
    text = '\ufeff<think>hm</think>Sure\n```json\n{a：\'x\', // c\n “b”: None\n "c":\u00a0"\t", "c": "\\t",}\n```'
    found = [(repair.kind, text[repair.position :][:3]) for repair in read(text, accepts=is_object).repairs]
    assert found == [
        ("invisible", "\ufeff<t"),
        ("reasoning", "<th"),
        ("prose", "Sur"),
        ("fence", "```"),
        ("bare_key", "a：'"),
        ("full_width", "：'x"),
        ("single_quotes", "'x'"),
        ("comment", "// "),
        ("curly_quotes", "“b”"),
        ("python_literal", "Non"),
        ("missing_comma", '\n "'),
        ("invisible", '\u00a0"\t'),
        ("raw_control", '"\t"'),
        ("duplicate_key", '"c"'),
        ("trailing_comma", ",}\n"),
    ]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (' {"a": "，// True"}\n', []),
        ("```json\n{}\n```", ["fence"]),
        ('"[1, 2,]"', ["double_encoded", "trailing_comma"]),
    ],
)
def test_only_what_was_mended_is_a_repair(text, kinds):
    assert [repair.kind for repair in read(text, accepts=is_object).repairs] == kinds


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"time": 1230：5}', "full-width colon after a value, line 1, column 14"),
        (
            '{\n  "数量": 12，500}',
            "digits after a comma, line 2, column 12: write numbers without thousands separators",
        ),
        ('["\\frac"]', "write \\\\f for a backslash, as in LaTeX or a path, or \\u000c for a form feed"),
        ('["D:\\new"]', "column 5: write \\\\n for a backslash, as in LaTeX or a path, or \\u000a for a line break"),
        ("[12，500]", "a full-width comma that may be part of a number"),
        ('{"a": [1}', "'}' closing an array, line 1, column 9: close it with ]"),
        ('{"a": 1,\n"a": 2}', 'the key "a" repeated with a different value, line 2, column 1'),
        ("[1, \x1b]", "'\\x1b' where a value should be"),
    ],
)
def test_a_refusal_says_what_and_where(text, words):
    assert words in str(refusal(text))


def test_the_size_limit_counts_bytes():
    assert data_of('"中文"', limits=Limits(max_bytes=8)) == "中文"
    assert refusal('"中文"', limits=Limits(max_bytes=7)).reason == "too_large"
    assert refusal(" " * (16 * 2**20 + 1)).reason == "too_large"


@pytest.mark.parametrize("depth", [1, 3, 200, 201, 202, 20_000])
@pytest.mark.parametrize("core", ["", "0"])
def test_the_depth_limit_is_exact_and_nothing_recurses(depth, core):
    text = "[" * depth + core + "]" * depth
    assert isinstance(data_of(f"{text} {text}", limits=Limits(max_depth=depth)), list)
    assert refusal(f"[ {text}]", limits=Limits(max_depth=depth)).reason == "too_large"


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"a": [3], "b": None}, {"b": None, "a": [3.0]}, True),
        (Decimal("0.10"), 0.1, True),
        (Decimal("3.0"), 3, True),
        ([True], [1], False),
        ({"a": 0.0}, {"a": False}, False),
        (2**53 + 1, float(2**53), False),
        ([1, 2], [2, 1], False),
        ([], {}, False),
        ("1", 1, False),
    ],
)
def test_same(a, b, expected):
    assert same(a, b) is same(b, a) is expected


@pytest.mark.parametrize(
    "numbers",
    [
        *["[12,500, 3,200]", "[800, 12,500]", "[-1,250.50, 3]", '["rent, May", 12,500]', "[1,25,500, 7]"],
        *["[\n  12,500,\n  3,200\n]", "[\n  12,500\n]", "[12,50, 3,20]", "[[1], [1,234,567, 8]]"],
    ],
)
@pytest.mark.parametrize("form", ["%s", '{"n": %s}', "Here: {n: %s,}", '```json\n{"n": %s}\n```'])
def test_a_bare_comma_in_a_spaced_list_may_be_part_of_a_number(numbers, form):
    assert refusal(form % numbers).reason == "ambiguous"


@pytest.mark.parametrize(
    "text",
    [
        *["[12,500]", "[100,200,300]", '{"box": [135,114,510,480], "label": "cat"}', "[[12,500], [3,200]]"],
        *["[1,2,300,\n 4,500]", "[1,2, 3]", "[10,20, 30]", "[1000,200, 3]", '["pay 12,500, then", 1, 2]'],
    ],
)
def test_a_compact_list_is_json(text):
    assert data_of(text) == json.loads(text)


def test_no_way_of_writing_json_is_taken_for_grouped_digits():
    dice = random.Random(0)
    for _ in range(200):
        value = {"n": [[dice.randrange(1000) for _ in range(dice.randrange(5))] for _ in range(3)], "t": " 1,200, 5"}
        for layout in ({}, {"indent": 2}, {"separators": (",", ":")}, {"separators": (",", ": ")}):
            assert data_of(json.dumps(value, **layout)) == value


@pytest.mark.parametrize(
    "label",
    [
        "Example: ",
        "Sure. For example, ",
        "**Example output:**\n```json\n",
        "The format is ",
        "好的。示例：\n",
        "格式例如",
        "I need more details. Please provide them in this format: ",
        "If you give me an order, I would answer like this: ",
        "未找到订单。请按如下格式提供：",
    ],
)
def test_a_reply_that_is_cut_anywhere_after_its_example_gives_no_value(label):
    reply = label + '{"a": 0}\n\nAnd the real one:\n```json\n{"a": 1}'
    assert {refusal(reply[:end]).reason for end in range(reply.index("}") + 1, len(reply))} == {"no_json", "truncated"}


@pytest.mark.parametrize("rest", ["\nAnswer:", "\n**答案：**\n", "\nNow yours:\n```", "\n```json\n"])
def test_a_reply_that_announces_more_was_cut(rest):
    assert refusal('Like {"a": 0}' + rest).reason == "truncated"


@pytest.mark.parametrize(
    "before",
    [
        "Following your example: ",
        "Sorry. Please find it in the following format: ",
        "已按如下格式提取：",
        "In JSON format:\n",
        "根据示例：",
        "For example, I could. So: ",
    ],
)
def test_an_answer_may_speak_of_examples(before):
    assert data_of(before + '{"a": 1}\nFor example: none') == A


def test_a_fence_that_is_closed_with_its_language_announces_nothing():
    assert data_of('```json\n{"a": 1}\n```json') == A
    assert refusal('```json\n{"a": 0}\n```\n```json').reason == "truncated"
