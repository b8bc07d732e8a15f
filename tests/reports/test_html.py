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
from opcert.reports.formats.html.marks import MARKS
from opcert.reports.records import (
    BackendRecord,
    BaselineCheck,
    Change,
    ChangeKind,
    CurvePoint,
    Errors,
    Number,
    Selection,
    Severity,
    SpecialValue,
    Status,
    Waived,
    WaiverRecord,
)
from opcert.reports.text.failure import headline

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
    assert "✕ 1 failed (gross) U 1 unsupported ? 1 no reference W 1 waived" in npu
    assert "– 2 left out" in npu
    assert "Incomplete standard profile" in torch and "only Exp, Round, Mystery" in torch
    rows = [[text(cell) for cell in row] for row in having(page, "matrix")[0].iter("tr")]
    assert rows == [
        ["npu", "f16", "f32"],
        ["Exp", "✕ 1/2", "W"],
    ]
    assert text(having(page, "untested")[0]) == "3 more operators, not tested Addr, Mystery, Round"
    assert set(MARKS) >= {*Status, *Severity} - {Status.FAILED}
    assert len({mark.sign for mark in MARKS.values()}) == len(MARKS)


def failed(*severities, **changes):
    failures = tuple(failure(severity=Severity(name)) for name in severities)
    return result("failed", failures=failures, **changes)


def section(page, name):
    return text(page.find(f".//*[@id='{name}']"))


def test_a_cell_has_the_worst_severity_and_counts_the_entries_that_share_it():
    results = (
        failed("small", "gross", op="A"),
        failed("small", op="B"),
        failed("special_values", op="B", entry="other"),
        failed("small", op="C"),
        result(op="D"),
    )
    chosen = Selection(keyword="first", left_out={"D": {"float16": 2}})
    page = parsed(html.render(report(*results, selection=chosen)))
    cells = [row[1] for row in having(page, "matrix")[0].find("tbody")]
    assert [(text(cell), cell.get("aria-label")) for cell in cells] == [
        ("✕", "failed (gross)"),
        ("∞ 1/2", "failed (special values), 1 of 2"),
        ("≈", "failed (small)"),
        ("✓ 1/3", "passed, 1 of 3"),
    ]


def test_a_long_matrix_has_its_gross_failures_first():
    mild = (failed("small", op=f"Op{i}") for i in range(30))
    page = parsed(html.render(report(*mild, failed("gross", op="Zeta"))))
    assert text(having(page, "matrix")[0].find("tbody")[0]) == "Zeta ✕"


@pytest.mark.parametrize("reference", [None, "model.py:f"])
@pytest.mark.parametrize("status", ["passed", "failed"])
@pytest.mark.parametrize(
    ("lack", "told"),
    [
        ({"skipped_cases": 241}, r"budget (left out 241|allowed .*341) cases"),
        ({"declined_cases": 7}, "declined 7 cases"),
        ({"invalid_cases": 9}, "raises in 9 cases"),
        ({"unsampled_elements": 5000}, "a sample, which left out 5,000 elements"),
        ({"uncovered": ("rank 5",)}, "shape_pool leaves out rank 5"),
        ({"missing_evidence": ("no tiny case", "no tails")}, "no tiny case.*no tails"),
        ({"unvaried": ("eps=1e-06",)}, "never varied: .*eps=1e-06"),
    ],
)
def test_what_a_test_lacks_is_told_whatever_its_status(reference, status, lack, told):
    markup = html.render(report(result(status, **lack), reference=reference))
    page = parsed(markup)
    for place in text(having(page, "verdict")[0]), section(page, "limits"):
        assert re.search(told, place)
    assert "No case of this level was left out" not in markup


@pytest.mark.parametrize(
    ("one", "terms", "told"),
    [
        (result("failed", reason="15 cases were not run"), {}, "15 cases were not run"),
        (result("unsupported"), {}, "why unsupported"),
        (result("not_run"), {}, "why not_run"),
        (result(), {"level": "smoke"}, "the smoke level does not certify"),
        (result(), {"max_elements": 64}, "no tensor had more than 64 elements"),
        (result(), {"shortfalls": ("only shard 1/4",)}, "only shard 1/4"),
        (result(), {"selection": Selection(chips=("910b",))}, "only the specs for 910b"),
        (
            result(),
            {"backends": [BackendRecord("npu", "k.py:f", {"mode": "Triton's interpreter"})]},
            "ran in an interpreter",
        ),
    ],
)
def test_a_verdict_says_what_the_run_lacks(one, terms, told):
    page = parsed(html.render(report(one, **terms)))
    assert told in text(having(page, "verdict")[0]) and told in section(page, "limits")


def test_a_verdict_has_only_its_own_backends_limits():
    page = parsed(html.render(report(result("partial"), result(backend="gpu"))))
    assert ["declined" in text(card) for card in having(page, "verdict")] == [True, False]
    assert "No case of this level" in section(parsed(html.render(report(result()))), "limits")


def test_the_verdict_of_a_check_says_what_holds_and_where_it_ran():
    on_nan = failure(severity=Severity.SPECIAL_VALUES, cases={}, special_values=(SpecialValue.NAN,))
    kernel = BackendRecord("npu", "k.py:f", {"mode": "Triton's interpreter"})
    one = result("failed", failures=(on_nan,), device="cpu")
    page = parsed(html.render(report(one, backends=[kernel], reference="model.py:f")))
    card = text(having(page, "verdict")[0])
    assert "on cpu, Triton's interpreter" in card
    assert "right on finite inputs; is wrong on NaN" in card


def test_a_failure_is_called_known_only_if_it_was_compared_with_the_baseline():
    new, unknown, known = (result("failed", op) for op in "ABC")
    changes = (
        Change(ChangeKind.NEW_FAULT, "a new case fails", new.id, 0),
        Change(ChangeKind.NOT_COMPARED, "its cases differ", unknown.id),
    )
    gated = replace(report(new, unknown, known), baseline=BaselineCheck("known.json", changes))
    cards = having(parsed(html.render(gated)), "failure")
    ends = [text(card.find(".//h3")).partition("on npu")[2] for card in cards]
    assert ends == [" new or worse", "", ", known from the baseline"]


def test_only_waivers_that_were_used_take_room(mixed):
    unused = WaiverRecord("opcert:other.toml[0]", "crash in Sin", "erratum 13")
    terms = replace(mixed.terms, waivers=(*mixed.terms.waivers, unused))
    page = parsed(html.render(replace(mixed, terms=terms)))
    assert "value in Exp: erratum 12" in section(page, "limits")
    assert "1 used, of 2 loaded" in section(page, "terms") and "erratum 13" not in text(page)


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
        *("a.json " + "5e" * 32, "To repeat the run opcert run"),
    ):
        assert fact in terms


def test_failure_shows_values_bits_map_and_command(mixed):
    (card,) = having(parsed(html.render(mixed)), "failure")
    for fact in (
        *("only the last 3 elements", "x float16[1] 0.0 0x0000", "got 2.0 0x4000"),
        *("accepted 1.0 0x3c00", "2 of 8 wrong", "Traceback", "x there -0.5 0xb800"),
        headline(mixed.results[0].failures[0]),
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
