import random
from decimal import Decimal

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
    ("To:\n4 MILL LANE\nLEEDS , LS1 4AB,\nUK", "4 Mill Lane, Leeds, LS1 4AB.", "4 MILL LANE\nLEEDS , LS1 4AB"),
    ("NO.33,HIGH ST. 7/4,YORK", "No 33, High St 7/4 York", "NO.33,HIGH ST. 7/4,YORK"),
    ("A.B.C. (EAST) LTD.", "A.B.C.(East) Ltd", "A.B.C. (EAST) LTD"),
    ("81200 JOHOR BAHRU,JOHOR", "Johor Bahru-Johor", "JOHOR BAHRU,JOHOR"),
    ("Tel: 555 0100", "Tel 555 0100", "Tel: 555 0100"),
    ("地址：浙江省\n杭州市，西湖区1号。", "浙江省，杭州市西湖区1号", "浙江省\n杭州市，西湖区1号"),
    ("性别：男，汉族", "性别 男 汉族", "性别：男，汉族"),
    ("within ~~thirty~~ten days", "within ten days", "within ~~thirty~~ten days"),
    ("within ~~thirty~~ten days", "within ~~thirty~~ten days", "within ~~thirty~~ten days"),
    ("好的~~我叫王明~~", "王明", "王明"),
    ("3~~5天送到杭州，7~~9天退款", "杭州", "杭州"),
    ("Write,\nto a.b@c.org now", "write to: a.b@c.org", "Write,\nto a.b@c.org"),
    ("IBAN: DE89 3704 0044 0532 0130 00 BIC X", "DE89370400440532013000", "DE89 3704 0044 0532 0130 00"),
    ("to BE68 5390\n0754 7034 2026", "BE68539007547034", "BE68 5390\n0754 7034"),
    ("to GB29NWBK60161331926819.", "GB29 NWBK 6016 1331 9268 19", "GB29NWBK60161331926819"),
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
        ("Mill Lane, East Leeds", "Mill Lane, Leeds"),
        ("Leeds, Mill Lane", "Mill Lane, Leeds"),
        ("Road 7/4, York", "Road 74, York"),
        ("take 1.5 mg", "take 15 mg"),
        ("take 1.5 mg", "take 1, 5 mg"),
        ("take 1,5 mg", "take 1.5 mg"),
        ("take .5 mg", "take 5 mg"),
        ("take 5 mg", "take .5 mg"),
        ("fell to -5 today", "fell to 5 today"),
        ("at 14:30 sharp", "at 14 30 sharp"),
        ("mail a.b@c now", "mail a-b@c now"),
        ("mail A.B@C now", "mail A B@C now"),
        ("open report.pdf now", "open report pdf now"),
        ("part A1.B2 here", "part A1 B2 here"),
        ("part AB.12 here", "part AB:12 here"),
        ("part AB 12", "AB.12"),
        ("10, 20", "10 20"),
        ("code ABC-DEF here", "code ABC DEF here"),
        ("mail anna-lena@c.org now", "mail anna lena@c.org now"),
        ("第三、五条", "第三五条"),
        ("小王。明天见", "王明"),
        ("张三，丰田", "张三丰"),
        ("不，同意", "不同意"),
        ("不同意", "不，同意"),
        ("pay ~~Acme Ltd~~ Bolt Ltd", "Acme Ltd"),
        ("期限~~三十日~~四十五日", "三十日"),
        ("Mill Lanes, Leeds", "Mill Lane."),
        ("DE89 3704 0044 0532 0130 00", "DE893704004405320130"),
        ("DE89 3704 0044 0532 0130 00", "DE89 3704 0044 0532 0130"),
        ("DE89 3704 0044 0532 0130 00", "DE89370400440532013001"),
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


@pytest.mark.parametrize("text", ["within ~~30~~45 days", "约定的~~30~~45天", "| 45 | ~~30.00~~ |"])
def test_a_struck_number_does_not_stand(text):
    assert (written(text, Decimal(30)), written(text, Decimal(45))) == (None, "45")


def test_many_strings_at_once_are_found_as_each_is_alone():
    values = [f"n{number}" for number in range(300)] + [value for _, value, _ in STANDING] + ["n", "absent", "杭"]
    text = "\n".join([*values[:300], *(text for text, _, _ in STANDING)])
    together = Sources([text]).locate([((f"key{index}", "v"), value) for index, value in enumerate(values)])
    sources = Sources([text])
    assert list(map(bool, together)) == [sources.locate([((), value)]) != [None] for value in values]
    assert [text[start:end] for start, end in together[:300]] == values[:300]


@pytest.mark.parametrize("seed", range(20))
def test_words_stand_if_they_follow_each_other_whatever_parts_them(seed):
    dice, gaps = random.Random(seed), [" ", ", ", ",\n", "\n", ". ", " , ", ": ", ".\r\n"]
    words = dice.choices(["Mill", "lane", "7/4", "1.5", "15", "No", "A1", "a.b@c.org", "Köln"], k=60)
    text = "".join(word + dice.choice(gaps) for word in words)
    for _ in range(50):
        start = dice.randrange(55)
        quoted = ["Mill", *words[start : start + 3]] if dice.random() < 0.5 else ["No", *dice.sample(words, 2)]
        value = "".join(word + dice.choice(gaps) for word in quoted[:-1]) + quoted[-1]
        stands = any(words[at : at + len(quoted)] == quoted for at in range(60))
        assert bool(written(text, value)) == stands, value


@pytest.mark.parametrize(
    ("missed", "nearest"),
    [
        ("12 Jalan Tampoi 74, Johor", "12, JALAN TAMPOI 7/4, JOHOR"),
        ("Harbor Freight", "Harbour Freight"),
        ("INV-2026-0081", "INV-2026-0018"),
        ("杭州西湖大酒店", "杭州西湖大宾馆"),
        ("6222021234567890123", "6222 0212 3456 7890 123"),
        ("Zanzibar", ""),
    ],
)
def test_a_miss_is_shown_the_passage_most_like_it(missed, nearest):
    text = "Harbour Freight\n12, JALAN TAMPOI 7/4,\nJOHOR\nInvoice INV-2026-0018, paid. 入住杭州西湖大宾馆两晚"
    assert Sources([text + "账号：6222 0212 3456 7890 123"]).nearest(missed) == nearest
