"""Whether the bound on contractions accepts what real tensor cores gave.

    python benchmarks/recorded_tensor_cores.py MATLAB-tensor-core/model_validation

The folder is that of github.com/north-numerical-computing/MATLAB-tensor-core. Each of its records
is one instruction's a·b + c on one GPU. Exits with 1 if any result is outside its allowance.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from opcert.reference import Real, matmul
from opcert.reference.acceptance.expected import Bounded
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.primitives.sums import common_quantum
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES

#: For each folder's name, the dtype of a and b, and the allowance for such a kernel.
INPUTS = {
    "fp16": ("float16", []),
    "bf16": ("bfloat16", []),
    "tf32": ("float32", [Allowance.TF32]),
    "E4M3": ("float8_e4m3fn", [Allowance.FP8_SUMS]),
    "E5M2": ("float8_e5m2", [Allowance.FP8_SUMS]),
}
#: Their 8-bit instruction was recorded with no c.
WITHOUT_C = ("H100", "H200")


def read(folder, pattern, base):
    """Each word is the bits of a float32."""
    (path,) = folder.glob(pattern)
    words = [[int(word, base) for word in line.split()] for line in path.read_text().splitlines()]
    return np.array(words, np.uint32).view(np.float32).astype(float)


def accepted(y, d):
    got = d.astype(np.float32).reshape(y.shape)
    comparison = Bounded(y, got.dtype, False).compare(got, [got])
    return got.size - comparison.wrong.size - comparison.open


def within_bound(a, b, c, d, precision):
    """Records of one quantum go together, so that each is held to be exact if it alone would be."""
    quanta = np.array([[common_quantum(row) for row in x] for x in (a, b)]).T
    groups = np.unique(quanta, axis=0, return_inverse=True)[1].ravel()
    count = 0
    for own in (groups == group for group in range(groups.max() + 1)):
        y = matmul(Real(a[own, None], precision), b[own, :, None], c[own, None])
        count += accepted(y, d[own])
    return count


def counts(folder):
    """Of all results, and of those within m·u·S, the standard bound and the allowance."""
    a, b = read(folder, "a_*", 16), read(folder, "b_*", 16)
    c, d = read(folder, "c_*_fp32.txt", 2), read(folder, "d_*_fp32.txt", 2)
    name, allowances = INPUTS[folder.name]
    if folder.parent.name in WITHOUT_C and DTYPES[name].itemsize == 1:
        c = np.zeros_like(c)
    standard = Precision(storage=DTYPES[name])
    allowing = Precision(storage=DTYPES[name], allowances=frozenset(allowances))
    terms = np.hstack([a * b, c])
    error = np.count_nonzero(terms, axis=1) * standard.u * np.abs(terms).sum(1)
    rounded = Real(terms.sum(1), standard).within(lambda error: error, error)
    bounds = [within_bound(a, b, c, d, p) for p in dict.fromkeys([standard, allowing])]
    return len(d), accepted(rounded, d), bounds[0], bounds[-1]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folders = [f for f in sorted(parser.parse_args().folder.glob("*/*")) if f.name in INPUTS]
    if not folders:
        sys.exit("the folder has no records, such as H100/fp16/")
    print(f"{'GPU':6}{'inputs':8}{'results':>10}{'m·u·S':>10}{'standard':>10}{'allowance':>10}")
    sound = True
    for folder in folders:
        row = counts(folder)
        print(f"{folder.parent.name:6}{folder.name:8}" + "".join(f"{n:10,}" for n in row))
        sound &= row[-1] == row[0]
    sys.exit(not sound)


if __name__ == "__main__":
    main()
