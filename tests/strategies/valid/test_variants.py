"""An entry that serves every dtype of one width is tested in each of them."""

from dataclasses import replace

from opcert.reference.catalogue import catalogue
from opcert.reference.registry import declared_for
from opcert.strategies.valid.space import variants_of


def test_indices_and_scales_keep_their_dtype_when_an_entry_goes_by_width():
    def variants(op, dtype, marked):
        entry = next(e for e in catalogue().entries if (e.op, e.dtypes[0]) == (op, dtype))
        sides = {
            side: tuple(t and replace(t, by_width=t.name in marked) for t in getattr(entry, side))
            for side in ("inputs", "outputs")
        }
        return variants_of(replace(entry, **sides), declared_for(entry))

    gathers = variants("GatherNd", "int64", {"x", "indices", "y"})
    assert [entry.inputs[0].dtype for entry in gathers] == [
        "int64",
        "uint64",
        "double",
        "complex64",
    ]
    assert {entry.inputs[1].dtype for entry in gathers} == {"int64"}
    assert len(variants("QuantBatchMatmulV3", "int8", {"scale"})) == 1
