"""opcert.h carries indices, tensors that a call leaves out, outputs in place, and allowances."""

import pytest
from inprocess import result_on
from libraries import MARKING, VERSIONED, compile_library, loaded
from marking import declared, entry  # noqa: F401


def library(folder, fault=""):
    return str(
        compile_library(folder / "libmark.so", f"-DFAULT={fault}", source=VERSIONED + MARKING)
    )


def test_a_right_kernel_passes_and_declares_its_allowances(tmp_path):
    path = library(tmp_path)
    assert result_on(path, entry()).status == "passed"
    assert loaded(path).open().allowances == ("fast-functions", "tf32")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("if (i == 2) AT(y, i, 0) = own", "value"),
        ("if (x.strides[1] > 1 && x.shape[1] > 1 && x.shape[0] == 1) (&AT(y, 0, 0))[1] = 0",
         "input_changed"),
        ("if (x.strides[1] == 1 && i == x.shape[0] - 1) AT(y, i, x.shape[1]) = 0", "out_of_bounds"),
    ],
)  # fmt: skip
def test_a_wrong_write_in_place_fails(tmp_path, fault, kind):
    failures = result_on(library(tmp_path, fault), entry(), level="standard").failures
    assert {failure.kind for failure in failures} == {kind}
