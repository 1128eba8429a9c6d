import random

import pytest

from surefit.documents import Unreadable, html

SHOWN = {
    "<title>T</title><style>td {width: 640px}</style><script>a = 1</script><!-- 2 -->Smith &amp; Sons &#8722;40": (
        "Smith & Sons −40"
    ),
    "<p>M&uuml;ller\n   <b>B</b>au<br> GmbH<div>Next</div>": "Müller Bau\nGmbH\n\nNext",
    "<pre>a  1\nb  2</pre>": "a  1\nb  2",
    "$500<sup>1</sup> <del>30</del>45 <span style='text-decoration:line-through'>9</span>": "$500¹ ~~30~~45 ~~9~~",
    "A<p hidden>1<p style='DISPLAY: none'>2<p style='font-size:0'>3<p style='max-height:0;overflow:hidden'>4"
    "<p style='opacity:0'>5<p style='color:#fff'>6<p style='position:absolute;left:-9999px'>7": "A",
    "<div style='font-size:0'><p style='font-size:14px'>A</div><td bgcolor=navy>"
    "<p style='background:navy;color:white'>B": "A\n\nB",
    "<style>#a{display:block} .x{display:none} p.y{display:none!important} @media (max-width:600px){.z{display:none}}"
    "a:bad(), b::before{display:none}</style>"
    "<p id=a class=x>A<p class=x>1<p class=y style=display:block>2<p class=z>B": ("A\n\nB"),
    "<div style=display:flex><span>12</span><span>50</span></div><i style=display:inline-block>3</i>4": "12 50\n\n3 4",
    "<ol start=7><li>Pay<ol type=a><li><p>Soon</ol><li>End</ol><ul><li>5</ul>": "7. Pay\n\na. Soon\n\n8. End\n\n• 5",
    "<input type=radio checked>Yes<input type=radio>No<input type=hidden value=1><input value=Lin>"
    "<select><option>USD<option selected>EUR</select>": "☒ Yes ☐ No Lin EUR",
    "<table><tr><td><td>Dear Lin<tr><td><table><tr><th>Debit<th>Credit<tr><td><td>75</table><td>Bye</table>": (
        "Dear Lin\n\n| Debit | Credit |\n|  | 75 |\n\nBye"
    ),
    "<a href='https://work.example/a'>CV</a> <a href='https://track.example/?id=77'>Open</a>": (
        "CV Open\n\n[CV](https://work.example/a)"
    ),
    "<table>" + "<tr><td><font><ul><li><li></td>" * 2100 + "<td>Sloppy": "Sloppy",
    "<pre>\n       500\n400</pre>": "       500\n400",
    "<style>.m::before{content:'-'} .m:after{content:' EUR'} p:after{content:'.';visibility:hidden}</style>"
    "<p><b class=m>20</b>": "-20 EUR",
    "A <b style=background:#000;color:black>1</b><b style=color:red;background:red;background-image:url(a)>B": "A B",
    "<table><tr><td>Qty<td>1<br>250<td>1 250</table>": "| Qty | 1  250 | 1 250 |",
    "<font>" * 1500 + "Deep": "Deep",
}


@pytest.mark.parametrize("markup", SHOWN, ids=range(len(SHOWN)))
def test_text_is_as_a_browser_shows_it(reading, markup):
    assert reading(".html", markup).text == SHOWN[markup]


@pytest.mark.parametrize("seed", range(20))
def test_each_cell_of_a_random_table_is_in_its_column(reading, seed):
    chance, grid, markup = random.Random(seed), {}, "<table><tr>" + "<th>h" * 5
    for row in range(8):
        markup += f"<tr><td>r{row}"
        for column in (each for each in range(4) if (row, each) not in grid):
            width = 1 + (column < 3 and (row, column + 1) not in grid and chance.random() < 0.3)
            height, text = min(chance.choice([1, 1, 2, 3]), 8 - row), chance.choice(["", f"c{row}{column}"])
            grid |= {
                (row + down, column + across): text * (not across) for down in range(height) for across in range(width)
            }
            markup += f"<td colspan={width} rowspan={height}>{text}"
    lines = [f"| r{row} | {' | '.join(grid[row, column] for column in range(4))} |" for row in range(8)]
    assert reading(".html", markup).text.split("\n")[1:] == lines


@pytest.mark.parametrize(
    ("style", "text"),
    [
        ("vertical-align: top; font-size: 50%", "$19⁹⁹"),
        ("position: relative; top: -0.5em; font-size: .75em", "$19⁹⁹"),
        ("margin-left: 40px", "$19 99"),
        ("float: right", "$19 99"),
        ("vertical-align: top; padding-left: 1px", "$1999"),
    ],
)
def test_digits_that_a_style_sets_apart_join_no_number(reading, style, text):
    assert reading(".html", f'<p>$19<span style="{style}">99</span>').text == text


@pytest.mark.parametrize("badge", ["12", "Order 4471"])
def test_a_badge_that_is_nudged_up_is_not_raised(reading, badge):
    page = f'<p>Items <span style="position: relative; top: -1px; font-size: 85%">{badge}</span>'
    assert reading(".html", page).text == f"Items {badge}"


@pytest.mark.parametrize(
    ("label", "codec"), [("gb2312", "gbk"), ("big5", "big5hkscs"), ("gbk", "utf-8"), ("utf-8", "gbk"), ("", "utf-16")]
)
def test_chinese_is_read_whatever_its_label(reading, label, codec):
    text = "朱鎔基的帳單金額為一千零六十元，請於三月四日之前付款"
    assert reading(".htm", f'<meta charset="{label}"><p>{text}'.encode(codec)).text == text


def test_pictures_and_frames_are_named_and_not_fetched(reading):
    document = reading(".html", "A<img src=a.png alt=9><img width=1 src=b.gif><iframe src=c.html></iframe>")
    assert (document.text, document.unread) == ("A", ("1 picture", "1 frame"))


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        ("<div>" * 100_000, "nested"),
        ("<li><dd>" * 100_000, "nested"),
        ("<table>" + "<tr><td rowspan=0>" * 9000, "merged"),
        ("<style>" + "a{color:red}" * 3000 + "</style>" + "<p>" * 100_000, "style rule"),
    ],
    ids=["deep", "items", "spans", "rules"],
)
def test_a_page_that_would_take_too_long_is_refused(reading, monkeypatch, markup, cause):
    monkeypatch.setattr(html, "MOST_CELLS", 50_000)
    with pytest.raises(Unreadable, match=cause):
        reading(".html", markup)
