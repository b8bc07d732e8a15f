"""opcert.h carries indices, tensors that a call leaves out, outputs in place, and allowances."""

import pytest
from inprocess import result_on
from libraries import VERSIONED, compile_library, loaded
from marking import declared, entry  # noqa: F401

KERNEL = """
#define AT(t, i, j) (*((float *)(t).data + (i) * (t).strides[0] + (j) * (t).strides[1]))
const char *opcert_allowances(void) { return "tf32 fast-functions"; }
void opcert_declare(opcert_declarations *declarations) { declarations->strided = 1; }

int32_t opcert_run(const opcert_call *call, char *message) {
    const opcert_tensor x = call->inputs[0], index = call->inputs[1], bias = call->inputs[2];
    const opcert_tensor y = call->outputs[0], picked = call->outputs[1];
    const int biased = bias.dtype != OPCERT_ABSENT;
    if (y.data != x.data || biased != (picked.data != NULL)) return opcert_fail(message, "call");
    for (int64_t i = 0; i < x.shape[0]; i++) {
        int32_t at = ((int32_t *)index.data)[i * index.strides[0]];
        float own = AT(x, i, at < 0 ? at + x.shape[1] : at);
        if (biased) ((float *)picked.data)[i] = own;
        for (int64_t j = 0; j < x.shape[1]; j++)
            AT(y, i, j) += biased ? ((float *)bias.data)[j * bias.strides[0]] : own;
        FAULT;
    }
    return OPCERT_OK;
}
"""


def library(folder, fault=""):
    return str(
        compile_library(folder / "libmark.so", f"-DFAULT={fault}", source=VERSIONED + KERNEL)
    )


def test_a_right_kernel_passes_and_declares_its_allowances(tmp_path):
    path = library(tmp_path)
    assert result_on(path, entry()).status == "passed"
    assert loaded(path).open().allowances == ("fast-functions", "tf32")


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
