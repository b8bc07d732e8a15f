"""Mark, an operator that has an index input, optional tensors and an output in place."""

import numpy as np
import pytest

from opcert.reference import Data, Form, Indices, Shapes
from opcert.specs.entry import Entry, TensorSpec


def form(shape, draw):
    rows, columns = shape
    biased = draw.given(2)
    inputs = [Data(shape), Indices((rows,), (0,), size=columns, negative=True)]
    return Form([*inputs, Data((columns,)) if biased else None], {}, () if biased else (1,))


def mark(x, index, bias):
    picked = x.moved(lambda x: x[np.arange(len(x)), index])
    return x + (picked[:, None] if bias is None else bias), picked


@pytest.fixture(autouse=True)
def declared(declare):
    declare("Mark", shapes=Shapes(form, (2, 2), empty=False), outputs=2, in_place={0: 0})(mark)


def entry(optional=True):
    x, bias = TensorSpec("x", "float32"), TensorSpec("bias", "float32", optional=optional)
    return Entry("Mark", "mark", (x, TensorSpec("index", "int32"), bias), (x, bias))
