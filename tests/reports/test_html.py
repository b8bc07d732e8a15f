"""report.html as it is written. test_page.py has it in a browser."""

import base64
import re
import struct
import zlib
from dataclasses import replace

import pytest
from markup import having, parsed, text
from sample_reports import COVERED, failure, large_report, report, result

from opcert.reports.formats import html
from opcert.reports.formats.html.error_map import map_image
from opcert.reports.formats.html.overview import MARKS
from opcert.reports.records import (
    BackendRecord,
    CurvePoint,
    Errors,
    Number,
    Selection,
    Status,
    Waived,
    WaiverRecord,
)

CURVE = CurvePoint(-2, -1, 0.5, 2, 0), CurvePoint(1, 2, 2, 2, 0), CurvePoint(2, 4, 900, 2, 7)


@pytest.fixture(scope="module")
def mixed():
    errors = Errors(900, 450, (800, 150, 43, 0, 0, 0, 0, 0, 7, 0), CURVE)
    mismatch = replace(failure().mismatch, inputs={"x": Number("-0.5", "0xb800")})
    more = {"input_elements": 17, "mismatch": mismatch, "log": "Traceback"}
    failures = (failure(facts=("only the last 3 elements",), **more),)
    return report(
        result("failed", errors=errors, covered=COVERED, open_elements=20, failures=failures),
        result(entry="Exp_other", device="npu:3"),
        result("waived", dtype="float32", waived=(Waived("w.toml[0]", "value", 3),)),
        result("unsupported", "Round"),
        result("no_reference", "Mystery", "int8"),
        result(backend="torch"),
        backends=[
            BackendRecord("npu", "npu.py:Npu", {"kernels": "7.1"}, {"max_rank": "6"}),
            BackendRecord("torch", "torch"),
        ],
        selection=Selection(ops=("Exp", "Round", "Mystery"), left_out={"Addr": {"int8": 4}}),
        waivers=(WaiverRecord("w.toml[0]", "value in Exp", "erratum 12"),),
        seed=4711,
    )


def test_first_screen_needs_no_script_and_no_colour(mixed):
    page = parsed(html.render(mixed))
    npu, torch = map(text, having(page, "verdict"))
    assert "npu on npu:3 Nonconformant standard profile" in npu
    assert "1 unsupported ? 1 no reference – 2 left out" in npu
    assert "Incomplete standard profile" in torch and "only Exp, Round, Mystery" in torch
    rows = [[text(cell) for cell in row] for row in having(page, "matrix")[0].iter("tr")]
    assert rows == [
        ["", "f16", "f32"],
        ["Exp", "✕ 1/2", "W"],
    ]
    assert text(having(page, "untested")[0]) == "3 more operators, not tested Addr, Mystery, Round"
    assert set(Status) <= set(MARKS)
    assert len({mark for mark, _ in MARKS.values()}) == len(MARKS)


def test_says_what_was_certified(mixed):
    terms = text(parsed(html.render(mixed)).find(".//*[@id='terms']"))
    for fact in (
        *(
            "profile standard",
            "level of testing standard",
            "seed 4711",
            "only operators Exp, Round, Mystery",
        ),
        *("opcert 0.1.0", "kernels 7.1", "ran on npu:3", "declares max_rank = 6"),
        *("a.json " + "5e" * 32, "value in Exp erratum 12", "To repeat the run opcert run"),
    ):
        assert fact in terms


def test_failure_shows_values_bits_map_and_command(mixed):
    (card,) = having(parsed(html.render(mixed)), "failure")
    for fact in (
        *("only the last 3 elements", "x float16[1] 0.0 0x0000", "got 2.0 0x4000"),
        *("accepted 1.0 0x3c00", "2 of 8 wrong", "Traceback", "x there -0.5 0xb800"),
        "opcert replay examples/value.npz --backend npu.py:Npu",
    ):
        assert fact in text(card)
    assert card.find(".//img").get("src") == map_image(["0009", "0001"])


def test_map_has_a_pixel_for_each_digit():
    png = base64.b64decode(map_image(["019", "500"]).partition(",")[2])
    assert struct.unpack(">II", png[16:24]) == (3, 2)
    assert zlib.decompress(png.partition(b"IDAT")[2]) == bytes([0, 0, 1, 9, 0, 5, 0, 0])
    opacity = png.partition(b"tRNS")[2][:10]
    assert opacity[0] == 0 and 100 < opacity[1] < opacity[9] == 255


@pytest.mark.parametrize("results", [(), (result(),)])
def test_unfinished_run_says_so_first(results):
    first = parsed(html.render(report(*results, finished=False))).find(".//main")[0]
    assert text(first).startswith("The run did not finish.")


def test_refers_to_nothing_outside_itself(mixed):
    markup = html.render(mixed)
    links = [e.get(key) for e in parsed(markup).iter() for key in ("src", "href") if e.get(key)]
    assert links and all(link.startswith(("#", "data:", "./examples/")) for link in links)
    assert not re.search(r"url\(|@import", markup)


def test_failures_past_the_budget_are_left_to_the_json(monkeypatch):
    broken = large_report(600, failing=1)
    whole = len(html.render(broken))
    monkeypatch.setattr(html.cards, "_MOST_DEFLATED", 200_000)
    assert len(html.render(broken)) < whole - 200_000
