"""Each example of docs/inputs.md means what the page says, and each mistake is pointed at."""

import re
import runpy
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import ROOT

from opcert.conformance import check_kernel
from opcert.conformance.pairs.declaration import Declaration
from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.inputs.language import InputsText
from opcert.conformance.settings.loading import checked_settings
from opcert.conformance.settings.scope import Scope
from opcert.reference import dimensions
from opcert.specs import InputError
from opcert.strategies.valid.choices import Choice, Chooser

PAGE = (ROOT / "docs/inputs.md").read_text()
ROWS = [re.findall("`(.*?)`", row.replace(r"\|", "|")) for row in re.findall(r"\n\| `.*", PAGE)]
INFERRED = [row for row in ROWS if row[0].startswith(("torch.", "lambda"))]

pytestmark = pytest.mark.usefixtures("in_own_folder")


def negated(x, *others):
    return -x


def scaled(x, scale=1.0):
    return x * scale


def weighted(x, bias=None, weight=None):
    return x * weight


def rms_norm(x, weight, eps=1e-6, causal=False):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * weight


def calls_for(text, reference=negated, **options):
    """The arguments that a right kernel is given."""
    calls = []

    def kernel(*arguments):
        calls.append(arguments)
        return reference(*arguments)

    names = set(re.findall(r"\b[a-z]\b|\.\.\.", text.partition(";")[0]))
    limits = ", ".join(f"{name}<=20" for name in sorted(names) if f"{name}<=" not in text)
    check_kernel(kernel, reference, text, limits=limits, level="smoke", **options)
    return calls


def values(calls, k):
    return torch.cat([call[k].flatten() for call in calls])


def sizes(calls):
    return {call[0].shape[-1] for call in calls}


def every(holds):
    return lambda calls: all(holds(*call) for call in calls)


def varies(calls):
    return len(sizes(calls)) > 5 and min(sizes(calls)) == 1


MEANINGS = {
    "m k, k n": lambda c: varies(c) and all(a.shape[1] == b.shape[0] for a, b in c),
    "... n, n": lambda c: {x.ndim for x, _ in c} == {1, 2, 3, 4} and values(c, 0).isnan().any(),
    "m 3": every(lambda x: x.shape[1:] == (3,) and x.is_contiguous()),
    "m (2 d), d": every(lambda x, y: x.shape[1] == 2 * len(y)),
    "n, ()": every(lambda x, y: y.shape == ()),
    "n, n float16": every(lambda x, y: (x.dtype, y.dtype) == (torch.float32, torch.float16)),
    "n in 0..1": lambda c: values(c, 0).aminmax() == (0, 1),
    "n in 1e-3..": lambda c: values(c, 0).min().item() >= 1e-3 and 1e38 < values(c, 0).max() < 4e38,
    "n, n int8 in -8..7": lambda c: set(values(c, 1).tolist()) == set(range(-8, 8)),
    "v d, m index v": every(
        lambda x, i: i.dtype == torch.int64 and 0 <= i.min() <= i.max() < len(x)
    ),
    "m c, m index c or -100": lambda c: (
        -100 in values(c, 1) and all({*i.tolist()} <= {-100, *range(x.shape[1])} for x, i in c)
    ),
    "n, n mask": every(lambda x, mask: mask.dtype == torch.bool),
    "n, n float32 mask": lambda c: set(values(c, 1).tolist()) == {0, -torch.inf},
    "m n strided": lambda c: (
        any(0 in x.stride() for (x,) in c) and any(x.stride(0) < x.stride(1) for (x,) in c)
    ),
    "n, n constant": every(lambda x, y: x.requires_grad and not y.requires_grad),
    "n, scale=0.5": lambda c: {scale for _, scale in c} == {0.5},
    "n, scale=0.5|2": lambda c: {scale for _, scale in c} == {0.5, 2},
    "n, bias=None, n": every(lambda x, bias, weight: bias is None and weight.shape == x.shape),
    "n; n<=12": lambda c: varies(c) and max(sizes(c)) == 12,
    "n; 3<=n<=2^4": lambda c: (min(sizes(c)), max(sizes(c))) == (3, 16),
    "n; n>=0": lambda c: 0 in sizes(c),
    "n; n%8==0": lambda c: sizes(c) == {8, 16},
    "n; n=12": lambda c: sizes(c) == {12},
    "n; n=4|12": lambda c: sizes(c) == {4, 12},
    "n; n=2^k": lambda c: sizes(c) == {1, 2, 4, 8, 16},
    "... n; ...<=6": lambda c: max(prod(x.shape[:-1]) for (x,) in c) == 6,
}


@pytest.mark.parametrize("text", [row[0] for row in ROWS if row not in INFERRED])
def test_a_kernel_gets_what_the_text_asks_for(text):
    references = {"scale": scaled, "bias": weighted, "constant": torch.mul}
    reference = next((one for word, one in references.items() if word in text), negated)
    assert MEANINGS[text](calls_for(text, reference, backward="constant" in text))


def declared(reference, text="", examples=None):
    return Declaration(reference, text, examples, None, False, None, Path.cwd())


@pytest.mark.parametrize(("reference", "examples", "inferred"), INFERRED)
def test_inputs_are_inferred_from_examples(reference, examples, inferred):
    assert str(declared(eval(reference), "", eval(f"[{examples}]")).signature) == inferred


@pytest.mark.parametrize(
    ("example", "holds"),
    [
        (torch.rand(4, 5).softmax(-1), lambda x: (x.sum(-1) - 1).abs().max() < 1e-6),
        (torch.tensor([1.0, -1, 1]), lambda x: (x.abs() == 1).all()),
        (torch.tensor([0, -torch.inf]), lambda x: ((x == 0) | x.isneginf()).all()),
        (torch.arange(9.0).view(3, 3).tril(), lambda x: not x.triu(1).any()),
        (torch.eye(3) + 1, lambda x: x.nan_to_num().equal(x.T.nan_to_num())),
    ],
)
def test_a_pattern_in_the_examples_is_kept(example, holds):
    seen = []
    limits = "a<=5" + ", b<=5" * (len(set(example.shape)) > 1)
    check_kernel(lambda x: seen.append(x) or -x, torch.neg, [example], limits=limits, level="smoke")
    assert len(seen) > 20 and all(map(holds, seen))


def test_the_default_limits_are_those_of_the_page():
    limits = declared(negated, "m n").sizing.family.allowed
    assert limits["m"].high == 2**17 and 2**14 < limits["n"].high < 2**14 + 64


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=len)
def test_the_tests_on_the_page_pass(code):
    Path("page.py").write_text(code)
    (test,) = (one for name, one in runpy.run_path("page.py").items() if name.startswith("test_"))
    test()


def test_the_message_on_the_page_is_the_real_one():
    with pytest.raises(InputError) as raised:
        declared(rms_norm, "... n, n, esp=1e-5")
    assert f"```text\nERROR: {raised.value}\n```" in PAGE


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("m n", "", "also takes 'weight'"),
        ("m n, n, k", "k", "takes only 2 tensors"),
        ("[m, n], [n]", "[m, n]", "put spaces between axes"),
        ("(m, n), (n,)", "(m, n)", "put spaces between axes"),
        ("x: m n, w: n", "x: m n", "tensors have no names"),
        ("m n, n+1", "n+1", "an axis is a name"),
        ("m 0, n", "0", "a fixed size is 1 or more"),
        ("... ... n, n", "... ... n", "only once"),
        ("m n, n flaot32", "flaot32", "did you mean `float32`"),
        ("m n, n stride", "stride", "did you mean `strided`"),
        ("m n, n f32", "f32", "did you mean 'float32'"),
        ("m n, n complex64", "complex64", "cannot check complex"),
        ("m n, n float16 float32", "float32", "one dtype"),
        ("m n, n in 0-1", "0-1", "written as 0..1"),
        ("m n, n in 1..0", "1..0", "empty"),
        ("m n, n int8 in 300..400", "n int8 in 300..400", "holds no int8"),
        ("m n, n float16 in 1e5..", "n float16 in 1e5..", "holds no float16"),
        ("m n, n index", "index", "must be followed by"),
        ("m n, n index q", "n index q", "an axis of some input"),
        ("m n, n index m float32", "n index m float32", "integer dtype"),
        ("m n, n, 1e-5", "1e-5", "a scalar by name"),
        ("m n, n, causal=true", "causal=true", "not a Python"),
        ("m n, n, eps=1, eps=2", "eps=2", "given twice"),
        ("m n, n n<=64", "n n<=64", "a comma or a semicolon is missing"),
        ("m n, n; k<=64", "k<=64", "unknown dimension 'k'"),
        ("m n, n; n<=4k", "n<=4k", "a limit is written as"),
        ("m n; n<=1,024", "n<=1", "without commas"),
        ("m n, n; n=0", "n=0", "no size"),
        ("m n, n; n<=7, n%8==0", "n%8==0", "no size"),
        ("m n, n; n<=2^99", "n<=2^99", "at most 2^32"),
        ("MxN, N", "MxN", "the axes `M N`"),
        ("bxtxd, d", "bxtxd", "the axes `b t d`"),
        ("BSxSEQ_LEN, n", "BSxSEQ_LEN", "the axes `BS SEQ_LEN`"),
        ("batch_sizexd_model, n", "batch_sizexd_model", "the axes `batch_size d_model`"),
        ("32x768, 768", "32x768", "the axes `32 768`"),
        ("m x n, n", "x", "only spaces between axes"),
        ("(M X N), N", "(M X N)", "only spaces between axes"),
        ("m by n, n", "by", "put spaces between axes"),
        ("m\u00d7n, n", "m\u00d7n", "put spaces between axes"),
        ("NCHW, W", "NCHW", "put spaces between axes"),
        ("m*n, n", "m*n", "`m n` for several axes"),
        ("(m k), (k n)", "(m k)", "this is one axis"),
        ("(32 768), 768", "(32 768)", "this is one axis"),
        ("m n, n-1", "n-1", "an axis is a name"),
        ("m n², n", "n^2", "an axis is a name"),
        ("m, n, n", "n", 'a matrix is "m n"'),
        ("M N, n", "n", "differ only in case"),
        ("_ _, n", "_", "a name of its own"),
        ("None n, n", "None", "a name of its own"),
        ("m n, float16", "float16", "no comma between"),
        ("m n, mask", "mask", "no comma between"),
        ("m n FP8, n", "FP8", "unknown option or dtype"),
        ("m n Stride, n", "Stride", "did you mean `strided`"),
        ("m n transposed, n", "transposed", "write `strided`"),
        ("m n, n positive", "positive", "write `in`"),
        ("m n, scalar", "scalar", "no axes is ()"),
        ("m n, n -> m n", "n -> m n", "only the inputs"),
        ("m n, n in 0...5", "0...5", "written as 0..1"),
        ("m n, n in 0..1 IN 2..3", "IN", "given twice"),
        ("m n, n; N<=64", "N<=64", "did you mean 'n'"),
        ("m n, n; n=32 64", "n=32 64", "whole numbers"),
        ("m n; n=32, 64", "64", "join several sizes with |"),
        ("m eps, eps, eps=1", "eps=1", "also a parameter"),
        ("m n, n; n=4|8; n=16", "n=16", "no size of 1 or more, beside n=4|8"),
        ("m n, n; n<=8; n=16", "n=16", "no size"),
        ("m n, n; keep w", "keep w", "unknown parameter of a module"),
    ],
)
def test_a_mistake_is_pointed_at(text, place, cause):
    with pytest.raises(InputError) as raised:
        declared(rms_norm, text)
    message, shown, marks = str(raised.value).splitlines()
    assert cause in message
    assert shown[marks.index("^") : len(marks)] == place


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("m n;n ; 2 <= n < 2**4,", "m n, n; 2<=n<=15"),
        ("m n\nn bf16\nn % 8 == 0", "m n, n bfloat16; n%8==0"),
        ("m (stride), stride torch.float16", "m stride, stride float16"),
        ("M N FP16 STRIDED, N Float16 IN 0..1", "M N float16 strided, N float16 in 0..1"),
        ("m n tl.bfloat16, n np.float64", "m n bfloat16, n double"),
        ("B Cin IN, IN", "B Cin IN, IN"),
        ("max_len ctx idx, x", "max_len ctx idx, x"),
        ("experts pixels MAX_LEN exp, MaxLen nx", "experts pixels MAX_LEN exp, MaxLen nx"),
        ("b x y, y", "b x y, y"),
        ("b x d, x d", "b x d, x d"),
        ("m (x) (mxn), (mxn)", "m x mxn, mxn"),
        ("m 2*d, (2 d)", "m (2 d), (2 d)"),
        ("b (h d), (h d)", "b (h d), (h d)"),
        ("…\u00a0n\uff0c\uff4e in \u22121..1\uff1b2≤n≤2¹⁰", "... n, n in -1..1; 2<=n<=1024"),
        ("m n, n; m<=64; m<=128; n>=8; n>2", "m n, n; m<=64, 8<=n"),
        ("m n, n; m=4|6|8; m=2^k; n=2|3; n=3|4", "m n, n; m=4|8, n=3"),
        ("m n, n; m<=8; m=4|16; n>=4; n=2|4", "m n, n; m=4, n=4"),
    ],
)
def test_other_spellings_are_taken(text, same):
    assert str(declared(rms_norm, text).signature) == same


@pytest.mark.parametrize(
    ("text", "main_shape", "shapes"),
    [
        ("... m k, ... k n", (7, 2, 3, 5), [(7, 2, 3), (7, 3, 5)]),
        ("h ... d, d, ()", (7, 6, 2, 3), [(2, 7, 6, 3), (3,), ()]),
        ("s (h d), h 2^3 (2 d), d", (3, 4, 5), [(3, 20), (4, 8, 10), (5,)]),
    ],
)
def test_axes_mean_the_same_here_and_in_an_operators_dimensions(text, main_shape, shapes):
    draw = Chooser(Choice.simplest, {}, True, np.dtype("f4"), None)
    of_a_check = declared(negated, text).operator.domain.shapes.form(main_shape, draw)
    assert of_a_check == dimensions(text).form(main_shape, draw)
    assert [data.shape for data in of_a_check.inputs] == shapes


def test_a_string_keeps_its_characters_between_curly_quotes():
    signature = declared(lambda x, mode="": -x, "n, mode=\u201c≤²\u201d").signature
    assert signature.arguments[1].values == ("≤²",)


def test_a_limit_in_the_wrong_case_is_not_passed_as_a_keyword():
    with pytest.raises(InputError, match="did you mean 'n'"):
        declared(lambda x, **options: -x, "n; N=4")


@pytest.mark.parametrize(
    ("limits", "sizes"),
    [
        ("n<=64", range(2, 65)),
        ("n>=32; n<=64; n<=128", range(32, 65)),
        ("n=32", [32]),
        ("n=2^k", [2, 4, 8, 16]),
    ],
)
def test_a_limit_replaces_the_end_that_was_inferred(limits, sizes):
    inferred = replace(
        declared(negated, "n").signature, allowed={"n": AllowedSizes(low=2, high=16)}
    )
    assert InputsText(limits).limited(inferred).allowed["n"].options == sizes


@pytest.mark.parametrize("name", ["fp16", "FP16", "Half", "torch.half", "tl.float16"])
def test_a_dtype_is_spelt_alike_in_the_text_the_settings_and_a_waiver(name):
    assert declared(negated, f"n {name}").signature.tensors[0].dtype == "float16"
    assert checked_settings(dtype=name).dtype == Scope(dtype=name).dtype == ("float16",)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ("n<=5", "name the axes of each tensor"),
        ("m n, (2 n)", r"raises on x float32\[4, 4\], weight float32\[8\].*test_inputs.py, line"),
        ([(4, 8), (8,)], "the examples have no tensor"),
        ([torch.ones(2), torch.ones(2).numpy()], "example 1 is of type ndarray"),
        ([torch.ones(2), [torch.ones(2)]], "example 1 is of type list"),
        ([torch.ones(2), torch.ones(3)], "must match the size"),
    ],
)
def test_inputs_that_the_reference_cannot_take_are_refused(inputs, cause):
    with pytest.raises(InputError, match=cause):
        check_kernel(rms_norm, rms_norm, inputs)
