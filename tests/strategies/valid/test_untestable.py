"""An entry that no case can satisfy is reported, with a reason."""

import pytest
from spec_entries import ANY, INDEX, addr, entry, index, tensor

from opcert.reference import Attr
from opcert.specs.errors import InputError
from opcert.strategies import calls
from opcert.strategies.valid.space import why_untestable

NO_CASE = "no case in the operator's domain"


@pytest.mark.parametrize(
    "limited, reason",
    [
        (entry("Exp", [tensor(3)], [tensor(4)]), NO_CASE),
        (entry("Exp", [tensor(-1)], [tensor(-1, -1)]), NO_CASE),
        (entry("Exp", [tensor((1, 5))], [tensor((6, 9))]), NO_CASE),
        (entry("Exp", [tensor(*[1] * 9)], [ANY]), NO_CASE),
        (entry("Exp", [tensor(10**6, 10**6)], [tensor(10**6, 10**6)]), "more than 16,777,216"),
        (entry("Expand", [tensor(0), INDEX], [ANY]), NO_CASE),
        (entry("Expand", [tensor(-1, -1), index(1)], [ANY]), NO_CASE),
        (entry("Transpose", [tensor(2, 3), INDEX], [tensor(2, 4)]), NO_CASE),
        (entry("Transpose", [ANY, index(2, 2)], [ANY]), NO_CASE),
        (addr(x1=tensor(3, 4), x2=tensor(5)), NO_CASE),
        (addr(beta=tensor(2)), NO_CASE),
        (entry("Tril", [tensor(-1)], [ANY]), NO_CASE),
        (entry("MirrorPad", [ANY, INDEX], [ANY], mode="WRAP"), NO_CASE),
        (entry("Pack", [[ANY]], [ANY], rival={"axis": 0}, axis=8, N=None), NO_CASE),
        (entry("Split", [INDEX, ANY], [[ANY]], rival={"num_split": 1}, num_split=0), NO_CASE),
        (
            entry("Roll", [ANY], [ANY], {"shifts": [0], "dims": [0]}, shifts=[1, 1], dims=[0] * 3),
            NO_CASE,
        ),
        (entry("Exp", [None], [ANY]), "needs input 0"),
        (entry("Transpose", [ANY, None], [ANY]), "needs input 1"),
        (entry("Exp", [[ANY]], [ANY]), "input 0 is one tensor"),
        (entry("Pack", [ANY], [ANY]), "input 0 is a list"),
        (entry("Exp", [ANY], [[ANY]]), "output 0 is one tensor"),
        (entry("Unpack", [ANY], [ANY]), "output 0 is a list"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_an_entry_that_no_case_satisfies_is_reported_with_a_reason(limited, reason):
    assert reason in why_untestable(limited)
    with pytest.raises(InputError, match=reason):
        calls(limited)


def test_a_selected_string_that_the_reference_does_not_list_is_untestable(declare):
    declare("Moded", attrs={"mode": Attr("a", "b")}, moves=True)(lambda x, mode: x)
    assert why_untestable(entry("Moded", [ANY], [ANY], mode="b")) is None
    assert "mode = 'c'" in why_untestable(entry("Moded", [ANY], [ANY], mode="c"))
