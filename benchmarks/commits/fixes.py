"""Commits that fixed a Triton operator, each with the check that a user would write for it.

The inputs describe the operator's ordinary domain. They belong to the operator and not to the
commit, and no size or value is chosen to set off a bug.
"""

from typing import NamedTuple


class Library(NamedTuple):
    name: str
    calls: str
    dtypes: tuple[str, ...]


class Check(NamedTuple):
    function: str  # its name in the library's file of calls, and in references.py
    inputs: str
    options: tuple[str, ...] = ()


class Fix(NamedTuple):
    commit: str
    library: Library
    check: Check
    bug: str


LIGER = Library("liger", "liger_calls.py", ("float32", "bfloat16"))
GEMS = Library("flaggems", "gems_calls.py", ("float32", "float16"))

BACKWARD = ("--backward",)
LOSS_OPTIONS = "reduction='mean'|'sum'|'none', label_smoothing=0.0|0.1"

LAYER_NORM = Check("layer_norm", "... n, n, n, eps=1e-5|1e-6; n<=2^14", BACKWARD)
INSTANCE_NORM = Check("instance_norm", "b c n, c, c; b<=64, c<=256, 2<=n<=2^14", BACKWARD)
RMS_NORM = Check("rms_norm", "m n, n, eps=1e-6|1e-5; m<=2^20, n<=2^14", BACKWARD)
ROPE = Check(
    "rope",
    "b h s (2 d), b g s (2 d), b s d in -1..1 constant, b s d in -1..1 constant; "
    "b<=8, h<=32, g<=8, s<=4096, d<=64",
    BACKWARD,
)
CROSS_ENTROPY = Check(
    "cross_entropy", f"m v, m index v or -100, {LOSS_OPTIONS}; m<=4096, v<=2^17", BACKWARD
)
LINEAR_CROSS_ENTROPY = Check(
    "linear_cross_entropy",
    f"m h, v h, v, m index v or -100, {LOSS_OPTIONS}; m<=4096, h<=4096, v<=2^17",
    BACKWARD,
)
LINEAR_JSD = Check(
    "linear_jsd",
    "m h, v h, m g constant, v g constant, m index v or -100, beta=0.5|0.1, temperature=1.0|2.0; "
    "m<=4096, h<=4096, g<=4096, v<=2^17",
    BACKWARD,
)
KL_DIV = Check(
    "kl_div",
    "m v in -30..0, m v in 0..1 constant, reduction='batchmean'|'mean'|'sum'|'none', "
    "log_target=False|True; m<=4096, v<=2^17",
    BACKWARD,
)
MOE = Check(
    "moe",
    "t h, e (2 i) h, e h i, t k int32 index e, t k in 0..1; "
    "t<=2^18, h<=8192, i<=2048, e<=256, k<=8",
    (*BACKWARD, "--allow", "tf32"),
)
MAX = Check("largest", "... n strided")
SUM = Check("total", "... n strided")
CUMMIN = Check("cummin", "... n strided, dim=-1|0")
CUMMAX = Check("cummax", "... n strided, dim=-1|0")
RENORM = Check("renorm", "m n strided, p=2.0|1.0|3.0, dim=0|1, maxnorm=1.0|5.0")
HISTC = Check("histc", "... n strided, bins=100|10, low=0|-3, high=1|3")
CONV2D = Check(
    "conv2d",
    "b c h w, o c r s, o, stride=1|2, padding=0|1|'valid'|'same', dilation=1|2; "
    "b<=8, c<=64, o<=64, 9<=h<=64, 9<=w<=64, r<=5, s<=5",
    BACKWARD,
)
# For a slice with no end, autograd passes the largest int64.
SLICE_BACKWARD = Check(
    "slice_backward", f"a b c, dim=0|1|-1, start=0|1|-2, end=4|-1|{2**63 - 1}, step=1|2"
)

FIXES = [
    Fix("f4a51fb8", LIGER, LAYER_NORM, "the padding of a row counts in its variance"),
    Fix("d7c78df1", LIGER, ROPE, "every sequence is rotated by the angles of the first"),
    Fix("d790b64c", LIGER, CROSS_ENTROPY, "reduction='none' returns the sum"),
    Fix("05b43a14", LIGER, CROSS_ENTROPY, "every row is scaled by the first incoming gradient"),
    Fix("9875488b", LIGER, LINEAR_CROSS_ENTROPY, "reduction='none' returns the sum"),
    Fix("9ac26bb8", LIGER, LINEAR_CROSS_ENTROPY, "only the first incoming gradient is used"),
    Fix("be1cdc17", LIGER, CROSS_ENTROPY, "the gradient p - 1 rounds p to 16 bits first"),
    Fix("7d54ff88", LIGER, RMS_NORM, "with many short rows, the weight's gradient has 16-bit sums"),
    Fix("1c0c75c3", LIGER, LINEAR_JSD, "every chunk of rows reads the labels of the first"),
    Fix("1dc65557", LIGER, KL_DIV, "NaN from padding, a wrong mean, stray stores for long rows"),
    Fix("b27b4c5f", LIGER, RMS_NORM, "the offset of a row wraps at 2^31"),
    Fix("96ce8e85", LIGER, MOE, "the offsets of tokens and experts wrap at 2^31"),
    Fix("8ef085948", GEMS, MAX, "a view is read as if it were contiguous"),
    Fix("2b503a36b", GEMS, SUM, "a view is read as if it were contiguous"),
    Fix("77c074c6d", GEMS, CUMMIN, "with many rows, a NaN is dropped"),
    Fix("05203fff1", GEMS, CUMMAX, "with many rows, a NaN is dropped"),
    Fix("747ec9661", GEMS, RENORM, "the norms are stored in 16 bits"),
    Fix("7f57d8295", GEMS, HISTC, "a value at the edge of a bin lands in its neighbour"),
    Fix("bea8da925", GEMS, RMS_NORM, "the incoming gradient is read as if it were contiguous"),
    Fix("fd8b2464f", GEMS, CONV2D, "padding='same' gives a wrong shape for an oblong filter"),
    Fix("7ed67a51c", GEMS, SLICE_BACKWARD, "ends that are negative or too large misplace stores"),
    Fix("f395f9562", GEMS, LAYER_NORM, "the backward pass reads statistics past the last row"),
    Fix("8710b6925", GEMS, INSTANCE_NORM, "the backward pass reads statistics past the last row"),
]
