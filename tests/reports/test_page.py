"""report.html in Chromium, driven with keys, clicks, Back, a narrow window and a printer."""

import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from harness import Project
from playwright.sync_api import expect
from sample_reports import failure, large_report, report, result

from opcert.reports.formats import html
from opcert.reports.records import Severity

NPU = """
    name = "npu"
    def supports(self, entry):
        return entry.op in ("Exp", "ReduceMax", "Round")
    def run(self, call):
        x, y = call.inputs[0], right(call)
        if call.op == "Round" and x.ndim > 5:
            raise Unsupported("no kernel for this rank")
        if call.op == "ReduceMax":
            y[np.isnan(y)] = 0
        elif call.op == "Exp" and y.dtype == np.float32:
            y[y > 1e38] = np.inf
            y[y < 1e-30] *= np.float32(1 + 3e-5)
            if y.size > 300:
                y.reshape(-1)[-1] = np.nan
        return y
"""
GPU = """
    name = "gpu"
    def run(self, call):
        y = right(call)
        if y.dtype != np.float32 or call.op != "Exp":
            return y
        return np.where(abs(y - 2) < 0.5, np.nextafter(y, 9), y)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("page"), in_process=True)
    backends = "--backend", project.backend(NPU), "--backend", project.backend(GPU, "gpu.py")
    waivers = project.waivers(
        'op = "ReduceMax"\ndtype = "float16"\nkind = "value"\nwhen.contains = "nan"',
        *(f'op = "{op}"\nkind = "crash"' for op in ("Sin", "Cos")),
    )
    ops = (f"--op={op}" for op in ("Exp", "ReduceMax", "Round", "Tanh"))
    dtypes = (f"--dtype={dtype}" for dtype in ("float16", "bfloat16", "float32"))
    flags = "--catalogue", *ops, *dtypes, "--level=smoke", *waivers
    _, project.output = project.opcert("run", *backends, *flags)
    return project


@pytest.fixture
def page(run, opened):
    tab = opened(run.folder / "opcert-results/report.html")
    yield tab
    tab.close()


@pytest.fixture
def page_of(opened, tmp_path):
    """Opens the page of a report that is made from these results."""

    def page_of(results, fragment="", width=1280):
        (file := tmp_path / html.NAME).write_text(html.render(report(*results)))
        return opened(file, fragment, width)

    return page_of


@pytest.fixture
def sheets_of(need):
    """Gives a function from a page to the text of each sheet that it prints."""
    need("pdftotext")

    def sheets_of(page):
        command, pdf = ["pdftotext", "-", "-"], page.pdf(format="A4")
        text = subprocess.run(command, input=pdf, capture_output=True, check=True).stdout
        return text.decode().split("\f")

    return sheets_of


def is_in_sight(element):
    """Whether its top is in the window, with room for a few lines."""
    return -1 <= element.bounding_box()["y"] < 700


def column(page, number):
    return [
        text.strip() for text in page.locator(f".result td:nth-child({number})").all_inner_texts()
    ]


def open_result(page, backend, op, dtype):
    page.goto(f"{page.url.partition('#')[0]}#backend={backend}&op={op}&dtype={dtype}")
    expect(page.locator(".result")).to_have_count(1)
    return page.locator(".detail")


def test_a_result_row_takes_only_its_own_keys(page):
    rows = page.locator(".result")
    rows.nth(0).focus()
    page.keyboard.press("Tab")
    expect(rows.nth(1)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".detail")).to_have_count(1)
    page.evaluate("getSelection().selectAllChildren(document.activeElement.cells[2])")
    page.keyboard.press("Control+c")
    assert page.evaluate("navigator.clipboard.readText()").strip() == "Exp"
    page.keyboard.press("Space")
    expect(page.locator(".detail")).to_have_count(0)


def test_a_failure_has_an_anchor_a_link_and_a_command_that_can_be_copied_and_run(page, run):
    card = page.locator("#failures .failure").first
    assert "gross" in card.locator(".kind").inner_text()
    card.locator("h3 a").focus()
    page.keyboard.press("Enter")
    assert page.url.endswith(f"#{card.get_attribute('id')}")
    example = card.get_by_role("link", name="the example").evaluate("link => link.href")
    assert Path(unquote(urlparse(example).path)).is_file()
    card.get_by_role("button", name="Copy").click()
    expect(card.get_by_role("button")).to_have_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    status, output = run.command("bash", "-c", f"cd opcert-results && {command}")
    assert status == 1 and "FAILS on npu" in output, output


def test_a_failure_that_shares_a_card_still_has_an_address(page_of):
    failed = [result("failed", dtype=dtype) for dtype in ("float16", "float32")]
    page = page_of(failed)
    assert page.locator("#failures .failure").count() == 1
    anchor = f"failure-{failed[1].id}-1"
    page.goto(f"{page.url}#{anchor}")
    expect(page.locator(f".detail [id='{anchor}']")).to_be_focused()


def test_back_undoes_each_step_and_the_address_holds_the_view(page):
    def view():
        return column(page, 3), column(page, 4), page.locator(".detail").count()

    views = [view()]
    for step in (
        lambda: page.select_option("[name=backend]", "npu"),
        lambda: page.locator("#table th", has_text="Operator").press("Enter"),
        lambda: page.locator(".result").nth(4).click(),
        lambda: page.locator("[name=text]").press_sequentially("round"),
        lambda: page.locator(".matrix td.failed").first.press("Enter"),
    ):
        step()
        views.append(view())
        assert views[-1] != views[-2]
        page.reload()
        assert view() == views[-1]
    for earlier in reversed(views[:-1]):
        page.go_back()
        expect(page.locator(".result td:nth-child(3)")).to_have_text(earlier[0])
        assert view() == earlier
    assert page.url.endswith("report.html") and page.input_value("[name=backend]") == ""


def test_a_failed_row_has_the_figures_of_its_cards_and_no_others(page):
    for op in "Exp", "ReduceMax":
        detail = open_result(page, "npu", op, "float32")
        cards = detail.locator(".failure")
        expect(cards.first).to_be_visible()
        counts = re.findall(r"([\d,]+) wrong elements?\n", "".join(cards.all_inner_texts()))
        wrong = sum(int(count.replace(",", "")) for count in counts)
        assert [column(page, k)[0] for k in (8, 9, 10)] == [f"{wrong:,}", "", ""]
        assert "worst" not in detail.locator(".lists").inner_text()


def test_a_passing_row_has_one_worst_error_and_says_where_it_is(page):
    told = open_result(page, "gpu", "Exp", "float32").locator(".lists").inner_text()
    assert re.search(rf"worst error\s+{column(page, 9)[0]} ULP: .* with x=", told)
    assert told.count(" ULP") == 1 and column(page, 8) == [""]


def test_enter_on_a_cell_leads_to_the_failure_that_it_shows(page_of):
    small = failure(severity=Severity.SMALL, message="a little off")
    results = [result(entry=f"right_{i}") for i in range(40)]
    results += [result("failed", entry="mild", failures=(small,)), result("failed", entry="bad")]
    page = page_of(results)
    for _ in range(2):  # the second time, the address does not change
        page.get_by_role("cell", name="failed (gross), 1 of 42").press("Enter")
        expect(page.locator(".result", has_text="bad")).to_be_focused()
        card = page.locator(".detail .failure")
        assert card.count() == 1 and is_in_sight(card)
        page.keyboard.press("Tab")
        expect(card.locator("h3 a")).to_be_focused()


def test_an_opened_row_shows_its_failure_at_once(page_of):
    page = page_of([result("failed", f"Op{i}") for i in range(70)], "rows=65")
    expect(page.locator(".detail .headline")).to_be_in_viewport()
    row = page.locator(".result").nth(30)
    row.evaluate("row => row.scrollIntoView(false)")
    row.press("Enter")
    card, lists = (page.locator(f".detail {part}").first for part in (".failure", ".lists"))
    assert is_in_sight(row) and is_in_sight(card)
    assert card.bounding_box()["y"] < lists.bounding_box()["y"]


def test_more_rows_stay_through_a_reload_and_open_all(page_of):
    page = page_of([result(op=f"Op{i}") for i in range(183)])
    page.get_by_role("button", name="Show 83 more").press("Enter")
    expect(page.locator(".result").nth(100)).to_be_focused()
    for step in page.reload, page.locator("#table th").nth(2).click, page.locator("#expand").click:
        step()
        assert page.locator(".result").count() == 183
    assert page.locator(".detail").count() == 183


def test_numbers_and_dtypes_are_not_sorted_as_text(page_of):
    sizes = ["n of 1", "n of 5 to 16", "n of 17 to 64", "n of 1,025 to 4,096", "n past 12,288"]
    covered = {"sizes": tuple(sorted(sizes))}
    page = page_of(
        [result(op="Op10", dtype="int16"), result(op="Op9", dtype="int8", covered=covered)]
    )
    for heading in "Operator", "Dtype":
        page.locator("#table th", has_text=heading).click()
        assert column(page, 3) == ["Op9", "Op10"]
    page.click("#expand")
    assert page.locator(".chip").all_inner_texts() == sizes


def test_search_takes_the_words_that_the_page_shows(page):
    for words, found in {
        "exp f32": [("npu", "float32"), ("gpu", "float32")],
        "FP16, exp gpu": [("gpu", "float16")],
        "tanh bf16 npu": [("npu", "bfloat16")],
        "exp gross nan": [("npu", "float32")],
        "constructor": [],
    }.items():
        page.fill("[name=text]", words)
        assert list(zip(column(page, 2), column(page, 4), strict=True)) == found, words


def test_a_row_tells_all_that_its_test_lacks(page_of):
    lacks = {"skipped_cases": 241, "invalid_cases": 9, "unvaried": ("eps=1e-06",)}
    told = page_of([result("failed", reason="it gave up", **lacks)]).inner_text(".lists")
    assert all(part in told for part in ("241 cases", "9 cases", "eps=1e-06", "it gave up"))


def test_the_table_fits_a_window_of_any_width(page_of):
    worst = failure(severity=Severity.SPECIAL_VALUES, wrong_elements=123_456_789)
    long = {"entry": "e" * 60, "elements": 10**10, "failures": (worst,)}
    long |= {"backend": "a_kernel_with_a_long_name", "other_dtypes": {"indices": "int64"}}
    page = page_of([result("failed", "ApplyAdamWV2QuantisedGradient", "float8_e4m3fn", **long)])
    for width in 320, 700, 701, 800, 901, 1000, 1151, 1400:
        page.set_viewport_size({"width": width, "height": 800})
        for box in ".wide", "html":
            assert page.eval_on_selector(box, "e => e.scrollWidth <= e.clientWidth"), width


def test_curves_of_two_backends_share_a_chart_with_round_ticks(page):
    scales = []
    for backend in ("npu", "gpu"):
        chart = open_result(page, backend, "Exp", "float32").locator(".charts figure").nth(1)
        expect(chart).to_contain_text(f"● {backend}")
        assert chart.locator(".dot.other").count() and chart.locator(".dot:not(.other)").count()
        ticks = ["-10,000", "-100", "-1", "-0.01", "0", "0.01", "1", "100", "10,000"]
        assert chart.locator(".tick").all_text_contents() == ticks
        scales.append(chart.locator(".end").all_text_contents())
    assert scales[0] == scales[1]


def test_the_terms_are_explained(page):
    terms = " ".join(page.inner_text("#terms").split())
    assert "waivers 1 used, of 3 loaded" in terms
    assert re.search(r"host processor \S", terms)
    assert "accuracy profile standard: each element within bounds" in terms
    assert "level of testing smoke: a quick sample" in terms


def test_an_index_dtype_is_named_as_such(page):
    heading = page.locator("#failures h3", has_text="ReduceMax").first.inner_text()
    assert re.search(r"ReduceMax b?float\d\d with int64 axes", heading)


def test_operators_that_were_not_tested_take_no_rows(page, run):
    assert page.locator(".matrix tbody tr").count() == 3 + 4
    assert page.locator("#failures").bounding_box()["y"] < 1000
    table = run.output[run.output.index("npu: nonconformant") : run.output.index("gpu: ")]
    assert "Tanh" not in table and "3 tests" not in table and "Tanh" in run.output


def test_a_narrow_window_hides_no_failure_and_cuts_nothing_off(page_of):
    dtypes = "float16", "bfloat16", "float32", "double", "int8", "uint8", "int16", "int32", "int64"
    wide = [result("failed", "TruncateMod", dtype) for dtype in (*dtypes, "uint64", "bool")]
    page = page_of(wide, "rows=0", width=390)
    for selector in (
        ".matrix td.failed",
        ".detail dd",
        ".detail .failure",
        ".result",
        "#filters *",
    ):
        edges = page.eval_on_selector_all(
            selector, "all => all.map(e => e.getBoundingClientRect())"
        )
        assert edges and all(box["left"] >= 0 and box["right"] <= 390 for box in edges), selector
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_each_printed_page_of_a_matrix_or_of_results_has_the_headings(page_of, sheets_of):
    printed = sheets_of(page_of([result(op=f"Op{i}", entry=f"kernel_{i}") for i in range(150)]))
    matrix = [sheet for sheet in printed if re.search(r"Op\d", sheet) and "kernel_" not in sheet]
    assert len(matrix) > 2 and all("npu" in sheet and "f16" in sheet for sheet in matrix)
    sheets = [sheet for sheet in printed if "kernel_" in sheet]
    assert len(sheets) > 2 and all("Backend" in sheet and "Dtype" in sheet for sheet in sheets)
    assert "kernel_149" in sheets[-1]


def test_a_refusal_is_counted_and_the_verdict_has_no_flags(page):
    told = open_result(page, "npu", "Round", "float32").inner_text()
    assert re.search(r"declined \d+ cases\s+no kernel for this rank", told)
    assert "--" not in page.locator(".verdict").first.inner_text()


def test_search_ignores_case_and_stray_spaces(page):
    page.fill("[name=text]", " round_FLOAT16 ")
    assert column(page, 3) == ["Round"] * 2


def test_the_chart_shows_the_histogram_and_the_band(page):
    detail = open_result(page, "gpu", "Exp", "float32")
    heights = [float(bar.get_attribute("height")) for bar in detail.locator(".bin").all()]
    assert heights[0] > heights[1] > 0 == heights[4]
    assert "2^k + 1" in detail.locator(".chip").all_inner_texts()
    band = [
        float(y) for y in re.findall(r" ([\d.]+)H", detail.locator(".limit").get_attribute("d"))
    ]
    dots = [float(dot.get_attribute("cy")) for dot in detail.locator(".dot:not(.other)").all()]
    assert all(dot >= limit for dot, limit in zip(dots, band, strict=True)) and len(set(dots)) > 1


def test_ten_thousand_results(opened, tmp_path):
    large = large_report()
    (file := tmp_path / html.NAME).write_text(html.render(large))
    assert file.stat().st_size < 10_000_000
    page, last = opened(file), [one for one in large.results if one.failures][-1]
    assert page.locator(".result").count() == 100
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert (
        page.locator(".result").count() == 2000 and not page.locator("details:not([open])").count()
    )
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.click("#more")
    assert page.locator(".result").count() == 600
    page.fill("[name=text]", last.entry)
    expect(page.locator(".detail .message")).to_have_text(last.failures[0].message, timeout=60_000)
