import datetime
import decimal
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefit.grounding import Sources, date_readings, number_readings


def read(kind, text):
    return {value for _, value in Sources([text]).readings(kind)}


# Each text with all of its readings: whatever is not listed must not stand in it.
NUMBERS = {
    "⼩.5": "5",  # a radical for 小
    # signs
    "零下21度": "-21",
    "-21°C": "-21",
    "−21": "-21",
    "minus 21": "-21",
    "21 degrees below zero": "-21",
    "气温-5度": "-5",
    "零下五度": "-5",
    "负1.1": "-1.1",
    "-$200": "-200",
    "RM-0.02": "-0.02",
    "收款200.00元": "200",
    "2026-01-14 -6°C": "2026 1 14 -6",
    "Vienna - 16°C": "16",
    "COVID-19": "19",
    "5~-3度": "5 -3",
    "冰点以下5度": "-5",
    "最低零下：3度": "-3",
    "20 degrees below 0": "-20 0",
    "it was 20 degrees below.": "-20",
    "5 degrees below average": "5",
    "零度以下3天": "0 3",
    "Freight 410.00 DR Harbour": "410 -410",
    "1,250.50CR": "1250.5 -1250.5",
    "| 410.00 | Dr |": "410 -410",
    "DR $95.20": "95.2 -95.2",
    "Fee 12 DR": "12 -12",
    "Balance 410.00 OD": "410 -410",
    "Paid 410.00 Dr. Smith": "410",
    "only $19⁹⁹": "19.99",
    '{"ids":[100,200,300]}': "100 200 300",
    "a fee of [12,500]": "12500",
    "fee $500¹²": "500 500.12",
    "3¹/₂ inches": "3.5",
    "Miete 410,00 € S": "410 -410",
    "410,00- EUR": "410 -410",
    "Room 12 Dr. Lee, 4.50 drinks, Oak Dr 7": "12 4.5 7",
    "价税合计（大写）⊗（负数）壹仟零陆拾圆整（小写）¥-1060.00": "-1060",
    "（负数）伍拾圆贰角": "-50.2",
    "红字金额：1060.00": "1060 -1060",
    "红字发票号码：2644": "2644",
    # scales
    "融资1.5个亿": "150000000",
    "两个多亿": "200000000",
    "合计1.2\n万元": "12000",
    "合计1.2\u00a0万元": "12000",
    "数量5\n万科地产": "5 50000",
    "1.2（万元）": "12000",
    "(1,200)万元": "12000000 -12000000",
    "$1.2tn, $4bln and EUR 2,5 Mio": "1200000000000 4000000000 2500000",
    "2.5 mil": "2.5 2500000",
    "1.2万": "12000",
    "1.2 万元": "12000",
    "人民币1,200万元": "12000000",
    "3亿5000万": "350000000",
    "1万5": "15000",
    "10多万": "100000",
    "1万千瓦": "10000",
    "10万2026年": "100000 2026",
    "$2.5 million": "2500000",
    "$2.5\nbillion": "2500000000",
    "$5m": "5000000",
    "35 lakh rupees": "3500000",
    "$5 million two years ago": "5000000 2",
    "3 to 5 million": "3000000 5000000",
    "$3-$5 million": "3000000 5000000 -5000000",
    "两三万": "20000 30000",
    # words
    "三万五": "35000",
    "三万零五": "30005",
    "壹仟贰佰元整": "1200",
    "兩千三百五": "2350",
    "十二点五万": "125000",
    "二〇二六年": "2026",
    "三点十五分": "3 15",
    "两台": "2",
    "十两": "10",
    "我们一起去四川，十分开心，千万别迟到": "",
    "单位：万元": "",
    "twenty-three": "23",
    "Two Hundred and Five": "205",
    "between one hundred and two hundred": "100 200",
    "one and a half million": "1500000",
    "a million and a half": "1500000",
    "half a dozen": "6",
    "three point one four": "3.14",
    "the twenty-first": "21",
    "someone often attends": "",
    # separators
    "12,50 €": "12.5",
    "−3,5 °C": "-3.5",
    "1.250,00": "1250",
    "1 250 EUR": "1250",
    "1\u202f250": "1250",
    "1'250.50": "1250.5",
    "$1,250.00": "1250",
    "₹1,25,000": "125000",
    "单价85，120件": "85 120",
    "12，000": "12000",
    "sizes 1,2,3": "1 2 3",
    "23.5 or 123.": "23.5 123",
    "about .5": "0.5",
    "v1.2.3": "",
    "$500¹ of 10³": "500",
    # parts
    "15%": "15 0.15",
    "百分之十五": "15 0.15",
    "百分之负五": "-5 -0.05",
    "百分之百": "100 1",
    "四分之三": "0.75",
    "一又二分之一": "1.5",
    "2½": "2.5",
    "12元5角3分": "12.53",
    "壹佰元零伍分": "100.05",
    "15 dollars and 50 cents": "15.5",
    # two readings
    "10-20": "10 20 -20",
    "1小时-2小时": "1 2 -2",
    "(1,200)": "1200 -1200",
    "200.00-": "200 -200",
    "订单号-123": "123 -123",
    "3胜2负1平": "3 2 1 -1",
    "5m": "5 5000000",
    "5千克": "5 5000",
    "五百一晚": "500 510 1",
    "三块五": "3.5 3 5",
    "12，500元": "12500 12 500",
    "１，２５０": "1250 1 250",
    "2 100.00": "2100 2 100",
    "1.250 €": "1250 1.25",
    "€1.250": "1250 1.25",
    "1米75": "1.75 175 1 75",
    "apple,3,250": "3250 3 250",
    "4/5": "4 5 0.8",
}


@pytest.mark.parametrize("text", NUMBERS)
def test_a_number_has_its_readings_and_no_other(text):
    assert read(Decimal, text) == set(map(Decimal, NUMBERS[text].split()))


STATEMENT = "2025-12-15 2026-01-14"
DATES = {
    "3. März 2026, 4. MÄRZ 2026, 1. Jänner 2027": "2026-03-03 2026-03-04 2027-01-01",
    "le 1er août 2026 et le 14 juil. 2026, 2 juin 2026": "2026-08-01 2026-07-14 2026-06-02",
    "1º de enero de 2026; 24 de diciembre del 2025": "2026-01-01 2025-12-24",
    "3 mrt. 2026 en 5 mei 2026": "2026-03-03 2026-05-05",
    "du 3 au 5 février 2026": "2026-02-03 2026-02-05",
    "vom 3. bis 5. Okt. 2026": "2026-10-03 2026-10-05",
    "3 maisons 2026": "",
    "15 December 2025 to 14 January 2026\n22 Dec 1200.00\n03 Jan 15,000\n20 Feb": f"{STATEMENT} 2025-12-22 2026-01-03",
    "Dec 15 - Jan 14, 2026\n| 95.20 Dec 30 Jan 02 |": f"{STATEMENT} 2025-12-30 2026-01-02",
    "15/12/2025 - 14/01/2026\n22/12 Tea 12.20\n01/02 Rent\n| 03/01 |": f"{STATEMENT} 2025-12-22 2026-01-03",
    "15.12.2025 bis 14.01.2026\nMiete 22.12. 10.01": f"{STATEMENT} 2025-12-22",
    "起始日期：2025-12-15 终止日期：2026-01-14\n12-22 消费\n1月3日 还款": f"{STATEMENT} 2025-12-22 2026-01-03",
    "2026年3月对账单\n| 2月27日 |\n| 3月5日 |\n| 4月5日 |": "2026-02-27 2026-03-05",
    "Statement for March 2026\n4 Mar Tea\n4 Apr Rent": "2026-03-04",
    "1-9 May 2025\n2 May A\n1-9 May 2026\n3 May": "2025-05-01 2025-05-09 2025-05-02 2026-05-01 2026-05-09 2026-05-03",
    "1 May 2024 to 9 May 2026\n2 June": "2024-05-01 2026-05-09",
    "2026年9月8日": "2026-09-08",
    "二〇二六年十二月三十一日": "2026-12-31",
    "２０２６ 年 ９ 月 ８ 号": "2026-09-08",
    "民國115年3月4日": "2026-03-04",
    "3 July 2026": "2026-07-03",
    "Sept. 3rd, 2026": "2026-09-03",
    "the 5th day of March, 2020": "2020-03-05",
    "the twenty second of June, two thousand and one": "2001-06-22",
    "03-JUL-26": "2026-07-03",
    "2026/9/8": "2026-09-08",
    "2026-03-04T10:00": "2026-03-04",
    "20260304": "2026-03-04",
    "25.12.2026": "2026-12-25",
    "3/4/2026": "2026-03-04 2026-04-03",
    "July 3-5, 2026": "2026-07-03 2026-07-05",
    "3–5 July 2026": "2026-07-03 2026-07-05",
    "2026年9月8日至10日": "2026-09-08 2026-09-10",
    "2026年12月30日至1月2日": "2026-12-30 2027-01-02",
    "from 3 July to 5 August 2026": "2026-07-03 2026-08-05",
    "2026年9月8日入住，9月10日离店": "2026-09-08 2026-09-10",
    "2026年9月8日签约，明年9月7日到期": "2026-09-08",
    "2026.12.30-1.2": "2026-12-30 2027-01-02",
    "2026年9月8、9日": "2026-09-08 2026-09-09",
    "贰零贰陆年零壹拾月零贰拾日": "2026-10-20",
    "Tue Sep  8 10:00:00 UTC 2026": "2026-09-08",
    "2026年3月5个人": "",
    "9月8日": "",
    "June 2026": "",
    "July 3, 25 people": "",
    "12 May 10:30": "",
    "2026-02-30": "",
    "192.168.1.10": "",
}


@pytest.mark.parametrize("text", DATES)
def test_a_date_has_its_readings_and_no_other(text):
    assert read(datetime.date, text) == set(map(datetime.date.fromisoformat, DATES[text].split()))


@pytest.mark.parametrize(
    ("text", "moments"),
    [
        ("2026年9月8日下午3点半", ["2026-09-08T15:30"]),
        ("2026年9月8日3点", ["2026-09-08T03:00", "2026-09-08T15:00"]),
        ("12:05 a.m. on 3 July 2026", ["2026-07-03T00:05"]),
        ("2026-03-04 10:05:07", ["2026-03-04T10:05:07"]),
        ("2026-03-04", ["2026-03-04T00:00"]),
        ("3 May 2026 15:30 +08:00", ["2026-05-03T15:30"]),
        ("3 May 2026 3:30 pm (GMT-5:00)", ["2026-05-03T15:30"]),
        ("2026-05-03T15:30:00-08:00", ["2026-05-03T15:30"]),
        ("3 May 2026 07:00-08:00", ["2026-05-03T07:00", "2026-05-03T08:00"]),
    ],
)
def test_a_moment_is_a_date_with_the_time_beside_it(text, moments):
    assert read(datetime.datetime, text) == set(map(datetime.datetime.fromisoformat, moments))


TIMES = {
    "晚间8:30": "20:30",
    "午后2:30": "14:30",
    "夜里11点": "23:00",
    "晚上1点": "01:00",
    "午夜12点": "00:00",
    "3:30 in the afternoon": "15:30",
    "8 o'clock this evening": "20:00",
    "下午3:00-5:00": "15:00 17:00 05:00",
    "3:00-5:00 pm": "15:00 17:00 03:00",
}


@pytest.mark.parametrize("text", TIMES)
def test_a_time_is_in_the_half_of_the_day_that_is_named(text):
    assert read(datetime.time, text) == set(map(datetime.time.fromisoformat, TIMES[text].split()))


def in_chinese(number):
    for size, unit in ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十")):
        if number >= size:
            high, low = divmod(number, size)
            return in_chinese(high) + unit + ("零" * (low < size // 10) + in_chinese(low) if low else "")
    return "零一二三四五六七八九"[number]


def in_english(number):
    for size, unit in ((10**9, "billion"), (10**6, "million"), (1000, "thousand"), (100, "hundred")):
        if number >= size:
            high, low = divmod(number, size)
            return f"{in_english(high)} {unit}" + (f" {'and ' * (low < 100)}{in_english(low)}" if low else "")
    small = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    words = f"{small} seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety".split()
    return words[number] if number < 20 else words[18 + number // 10] + f"-{words[number % 10]}" * bool(number % 10)


@given(st.text("0001259", min_size=1, max_size=12).map(int))
def test_any_whole_number_reads_back(number):
    for text in (f"共{in_chinese(number)}元", f"paid {in_english(number)} today", f"{number:,}"):
        assert read(Decimal, text) == {number}, text


PIECES = [*"0159.,，/-−(%) 零一两五十百万亿点半又元角成折年月日½²e^:", "分之", " and ", "a ", "half ", "million", "May"]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_can_be_read(text):
    for kind in (Decimal, datetime.date, datetime.datetime):
        assert all(written for written, _ in Sources([text]).readings(kind))


def test_a_number_of_any_length_is_read():
    digits = "1" * 5000
    assert read(Decimal, digits) == {Decimal(digits)}
    assert all(read(Decimal, digits + ending) for ending in ("万5", "点五", " point five", "/3", "%"))


def test_a_date_is_found_anywhere_in_a_long_text():
    days = [datetime.date(2026, 1, 1) + datetime.timedelta(each) for each in range(150)]
    assert read(datetime.date, "".join(f"{day:%d %B %Y}{'#' * gap}#" for gap, day in enumerate(days))) == set(days)


def test_an_endless_fraction_stands_rounded():
    values = ["0.67", "0.6667", repr(float(Fraction(2, 3))), "0.7", "0.66"]
    spans = Sources(["two thirds"]).locate([((), Decimal(value)) for value in values])
    assert list(map(bool, spans)) == [True, True, True, False, False]


def test_the_users_decimal_context_changes_nothing():
    with decimal.localcontext(prec=2, traps=[decimal.Inexact]):
        assert read(Decimal, "1234.5万") == {12_345_000}


@pytest.mark.parametrize(
    ("typed", "readings"),
    [
        ("12。50", "12.5"),
        (" －１２．５ ", "-12.5"),
        ("+5", "5"),
        ("12,50", "12.5"),
        ("1,250.00", "1250"),
        ("1.2万", "12000"),
        ("1,250", "1250 1.25"),
        ("1，250", "1250 1.25"),
        ("-1.000", "-1000 -1"),
        ("0.125", "0.125"),
        ("15%", "15 0.15"),
        ("0." + "1" * 40, "0." + "1" * 40),
        ("12 kg", ""),
        ("10-20", ""),
        ("1/3", ""),
        ("", ""),
    ],
)
def test_a_typed_number_is_read_whole(typed, readings):
    assert number_readings(typed) == set(map(Decimal, readings.split()))


def test_a_typed_date_is_read_whole():
    assert date_readings("2026/3/4") == date_readings("2026年3月4日") == {datetime.date(2026, 3, 4)}
    assert len(date_readings("4/3/2026")) == 2
    assert not date_readings("2026/3/4 or later")
