"""The docs are short, current and whole. test_docs.py runs their examples."""

import re
import runpy
from collections import Counter
from itertools import chain

import pytest
from detection import BUNDLED
from faults.kernel import kernels
from harness import ROOT
from reported.bug import bugs

from opcert.reference.acceptance.profiles import Profile
from opcert.reference.registry import is_builtin, operators
from opcert.reports.records import FailureKind, Severity, Status, Verdict
from opcert.specs import load_entries
from opcert.specs.allowances import Allowance

MOST_WORDS = 18_000
#: The folders below docs/ are for look-up, and are not part of the manual.
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/*.md")]

SOURCE_FOLDERS = "backends", "conformance", "reference", "reports", "specs", "strategies"
FOLDERS = *SOURCE_FOLDERS, "benchmarks", "docs", "examples", "tests", "tools"
FILES = sorted(chain(ROOT.glob("*"), *((ROOT / folder).rglob("*") for folder in FOLDERS)))
PAGES = [path for path in FILES if path.suffix == ".md"]
SOURCES = [path for path in FILES if path.suffix in (".py", ".toml", ".c", ".h", ".html", ".js")]


def without_code_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def leads_somewhere(link, page):
    """Whether a link from this page names a file that exists, and a heading that it has."""
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


def unwrapped(name):
    return " ".join((ROOT / name).read_text().split())


def test_the_manual_can_be_read_in_an_evening():
    words = {page.name: len(page.read_text().split()) for page in MANUAL}
    assert sum(words.values()) <= MOST_WORDS, words


def test_generated_tables_and_the_schema_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["files"]().items():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", without_code_blocks(page))
    links = re.findall(r"\]\(([^): ]+)\)", prose)
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_pages_that_code_and_waivers_name_exist():
    named = [
        (str(source.relative_to(ROOT)), link)
        for source in SOURCES
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", source.read_text())
    ]
    assert named
    readme = ROOT / "README.md"
    assert [(source, link) for source, link in named if not leads_somewhere(link, readme)] == []


@pytest.mark.parametrize(
    ("names", "page"),
    [
        (Status, "certifying"),
        (Verdict, "certifying"),
        (FailureKind, "reproducing"),
        (Severity, "reproducing"),
        (Profile, "accuracy"),
        (Allowance, "allowances"),
    ],
)
def test_each_name_that_users_meet_is_on_its_page(names, page):
    text = unwrapped(f"docs/{page}.md")
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_count_of_operators_is_true():
    count = sum(map(is_builtin, operators().values()))
    assert f"It knows {count} operators" in unwrapped("README.md")


def test_the_counts_of_bundled_entries_and_their_tests_are_true():
    entries = load_entries()
    tests = sum(len(entry.variants()) for entry in entries)
    assert f"the {len(entries)} bundled entries" in unwrapped("docs/benchmarks.md")
    sentence = f"the {len(entries)} bundled entries make {tests} tests"
    assert sentence in unwrapped("docs/reference/spec-format.md")
    assert f"numba: conformant (standard profile): {tests} passed" in unwrapped("README.md")


def test_the_counts_of_faulty_and_sound_kernels_are_true():
    bundled = [kernel for kernel in kernels().values() if kernel.op in BUNDLED]
    others = [kernel for kernel in kernels().values() if kernel.op not in BUNDLED]
    for row, chosen in ("The five bundled", bundled), ("The others", others):
        faulty = sum(kernel.fault is not None for kernel in chosen)
        assert f"| {row} | {faulty} | {len(chosen) - faulty} |" in unwrapped("docs/benchmarks.md")


def test_the_counts_of_reported_bugs_are_true():
    by_folder = Counter(name.partition(".")[0] for name in bugs())
    unseen = by_folder["contractions"] + by_folder["libraries"]
    assert f"Contractions and attention | {by_folder['contractions']} |" in unwrapped(
        "docs/benchmarks.md"
    )
    assert f"Other operators | {by_folder['libraries']} |" in unwrapped("docs/benchmarks.md")
    assert f"of {by_folder.total() - unseen} further" in unwrapped("docs/benchmarks.md")
    assert f"of {unseen} bugs from public reports" in unwrapped("README.md")


def test_the_counts_of_fused_kernels_are_true(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks/checks")
    from fused import KERNELS

    faulty = sum(kernel.is_faulty for kernel in KERNELS)
    sound = len(KERNELS) - faulty
    heading = f"of {faulty} faulty | False alarms, of {sound} sound"
    assert heading in unwrapped("docs/benchmarks.md")
    assert f"of {faulty} faulty fused kernels" in unwrapped("README.md")
    assert f"of {sound} right ones" in unwrapped("README.md")
