"""Lists of cases, as reports and baselines hold them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opcert.reports.ledger import counted_list, packed, read_cases

NAMES = st.integers(0, 150) | st.sampled_from(["search", "given_0a1b"])


@given(st.dictionaries(NAMES, st.integers(1, 2) | st.integers(1, 1 << 40), max_size=150))
def test_a_list_reads_back_plain_or_packed(counts):
    text = counted_list(counts)
    assert read_cases(text) == read_cases(packed(text)) == counts


def test_neighbours_share_a_word():
    counts = {3: 12, 4: 5, 7: 40, 8: 40, 9: 40, 11: 1, "search": 1}
    assert counted_list(counts) == "3:12,5 7-9:40 11 search"


@pytest.mark.parametrize("text", ["3:", "-3", "9-3", "3-9:1,2", "0-99999999", "3,4"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not part of a list of cases"):
        read_cases(text)
