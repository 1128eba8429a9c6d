import pytest

from surefit.grounding import Sources


def written(text, value):
    (span,) = Sources([text]).locate([((), value)])
    return span and text[span.start : span.end]


STANDING = [
    ("Rain in Ukraine", "rain", "Rain"),
    ("Ukraine has rain.", "rain", "rain"),
    ("in New\n  York today", "new york", "New\n  York"),
    ("杭州今天多云", "今天", "今天"),
    ("去杭州\n西湖", "杭州西湖", "杭州\n西湖"),
    ("买了iPhone手机", "iphone", "iPhone"),
    ("型号ＡＢＣ１２３。", "abc123", "ＡＢＣ１２３"),
    ("🌧️İ Straße in Köln", "STRASSE", "Straße"),
    ("ßß 🌧️Köln", "köln", "Köln"),
    ("서울에서 비", "서울", "서울"),
    ("it weighs 5kg", "kg", "kg"),
    ("TOTAL RM9.00", "9.00", "9.00"),
    ("单价85，120件", "120件", "120件"),
    ("合计1.2万元", "万元", "万元"),
    ("订单号-12345", "12345", "12345"),
    ("A区-3号楼", "3号楼", "3号楼"),
    ("早上零下21度，中午21度", "21度", "21度"),
    ("单价100-200元", "200元", "200元"),
    ("15% off", "15%", "15%"),
    ("at O’Dell’s “Bakery”", "O'Dell's \"Bakery\"", "O’Dell’s “Bakery”"),
    ("at O'Dell's", "O’Dell’s", "O'Dell's"),
    ("pages 10–20", "10-20", "10–20"),
    ("an inter-\r\nnational buyer", "international buyer", "inter-\r\nnational buyer"),
    ("a well-\nknown inter\ufffenational", "well-known international", "well-\nknown inter\ufffenational"),
    ("pre-\nand post-war", "pre- and post-war", "pre-\nand post-war"),
    ("in\u00adter\u00adnal use", "internal", "in\u00adter\u00adnal"),
    ("a well-known fact", "known", "known"),
    ("a well-known fact", "well-", "well-"),
    ("the ofﬁce…", "office", "ofﬁce"),
    ("a cafe\u0301 here", "café", "cafe\u0301"),
    ("a café here", "cafe\u0301", "café"),
    ("\u1109\u1165\u110b\u116e\u11af", "서울", "\u1109\u1165\u110b\u116e\u11af"),
    ("王\u2f29\u2f42，人\u2ea0", "王小文，人民", "王\u2f29\u2f42，人\u2ea0"),
    ("Ann Lee¹, Bo Li²", "Ann Lee", "Ann Lee"),
    ("Ann Lee¹, Bo Li²", "Ann Lee, Bo Li", "Ann Lee¹, Bo Li"),
    ("Ann Lee¹, Bo Li²", "Ann Lee¹", "Ann Lee¹"),
    ("面积50㎡", "50m²", "50㎡"),
    ("①Apple ②Pear", "Apple", "Apple"),
    ("Acme™ Rocket", "Acme Rocket", "Acme™ Rocket"),
    ("New\u200b York", "New York", "New\u200b York"),
]


@pytest.mark.parametrize(("text", "value", "expected"), STANDING)
def test_finds_what_is_written(text, value, expected):
    assert written(text, value) == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Ukraine", "rain"),
        ("therapist", "the rapist"),
        ("New York", "NewYork"),
        ("cafe\u0301", "cafe"),
        ("Привет", "при"),
        ("order AB12X", "AB12"),
        ("x²", "x2"),
        ("50 m²", "50 m"),
        ("50 m²", "50 m³"),
        ("(a+b)² or 2³", "2⁴"),
        ("re-sign", "resign"),
        ("resign", "re-sign"),
        ("10-\n20", "1020"),
        ("inter\u00adnational", "national"),
        ("ß", "s"),
        ("some text", ""),
        ("some text", " "),
        ("23.5 or 123", "23"),
        ("v1.2.3", "1.2"),
        ("1,250 kg", "250 kg"),
        ("合计1.2万元", "1.2"),
        ("at -21°C", "21"),
    ],
)
def test_does_not_find_what_is_not(text, value):
    assert written(text, value) is None


@pytest.mark.parametrize(
    ("text", "cut"), [("零下21度", "21度"), ("at -21°C", "21°C"), ("$2.5 million", "$2.5"), ("同比-5%", "5%")]
)
def test_an_amount_keeps_its_sign_and_scale(text, cut):
    assert written(text, cut) is None
    assert written(text, text) == text


def test_many_strings_at_once_are_found_as_each_is_alone():
    values = [f"n{number}" for number in range(300)] + [value for _, value, _ in STANDING] + ["n", "absent", "杭"]
    text = "\n".join([*values[:300], *(text for text, _, _ in STANDING)])
    together = Sources([text]).locate([((f"key{index}", "v"), value) for index, value in enumerate(values)])
    sources = Sources([text])
    assert list(map(bool, together)) == [sources.locate([((), value)]) != [None] for value in values]
    assert [text[start:end] for start, end in together[:300]] == values[:300]
