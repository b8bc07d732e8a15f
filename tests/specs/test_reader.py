"""The spec reader: every form of the format, files as people save them, and broken ones."""

import json
import random
from collections import Counter

import numpy as np
import pytest

from opcert.specs import InputError, load_entries
from opcert.specs.documents import MAX_BYTES
from opcert.specs.dtypes import BY_WIDTH, DTYPES, bits, rounded, spacing
from opcert.specs.reader import BUNDLED

EXP = (BUNDLED / "exp_binary.json").read_text()


def tensor(dtype="float32", **more):
    return {"name": "x", "dtype": dtype, "format": "ND", "shape": [-2], **more}


def entry(name="k", **more):
    return {"bin_filename": name, "inputs": [tensor()], "outputs": [tensor()], **more}


@pytest.fixture
def read(tmp_path):
    def read(content):
        if isinstance(content, list):
            content = json.dumps({"op_type": "Op", "op_list": content, "_comment": "ignored"})
        path = tmp_path / "op_binary.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_entries(path)

    return read


def test_bundled_specs_have_37_entries():
    counts = Counter(entry.op for entry in load_entries())
    assert counts == {"Exp": 3, "Expand": 16, "Addr": 6, "Transpose": 8, "Round": 4}


def test_an_entry_picked_by_width_serves_each_dtype_of_that_width():
    by_name = {entry.bin_filename: entry for entry in load_entries()}
    variants = by_name["Transpose_int64_int64"].variants()
    assert [v.inputs[0].dtype for v in variants] == list(BY_WIDTH[8])
    assert all(v.outputs[0].dtype == v.inputs[0].dtype for v in variants)
    assert {v.inputs[1].dtype for v in variants} == {"int64"}
    assert len(by_name["Addr_int8"].variants()) == 1


def shuffled(value):
    if isinstance(value, dict):
        keys = random.Random(0).sample(list(value), len(value))
        return {key: shuffled(value[key]) for key in keys}
    return [shuffled(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    "saved",
    [
        EXP.encode("utf-8-sig"),
        EXP.replace("\n", "\r\n").encode(),
        EXP.encode("utf-16"),
        json.dumps(shuffled(json.loads(EXP))).encode(),
    ],
    ids=["bom", "crlf", "utf-16", "key order"],
)
def test_a_file_reads_the_same_however_it_was_saved(read, saved):
    assert read(saved) == read(EXP)


def test_optional_and_dynamic_tensors(read):
    inputs = [None, [tensor()], tensor(paramType="dynamic"), tensor(paramType="optional")]
    (found,) = read([entry(inputs=inputs, outputs=[])])
    assert [t and t.dynamic for t in found.inputs] == [None, True, True, False]


@pytest.mark.parametrize(
    ("fields", "sizes"),
    [
        ({}, None),
        ({"shape": []}, ()),
        ({"shape": [-1, 3]}, ((0, None), (3, 3))),
        ({"shape": [-1, -1], "range": [[2, 9], [1, -1]]}, ((2, 9), (1, None))),
        ({"format": "NCHW"}, ((0, None),) * 4),
    ],
)
def test_shape_constraints(read, fields, sizes):
    assert read([entry(inputs=[tensor(**fields)])])[0].inputs[0].sizes == sizes


@pytest.mark.parametrize(
    ("dtype", "values", "selects"),
    [
        ("int", [0, 0], False),
        ("int", [0, 1], True),
        ("int", [None, None], False),
        ("bool", [False, False], True),
        ("string", ["sum", "sum"], True),
        ("str", ["ALL", "ALL"], False),
        ("list_int", [[], []], False),
        ("listInt", [[1, 2], [3, 4]], False),
        ("list_int", [[1], [3, 4]], True),
    ],
)
def test_when_an_attribute_selects_an_entry(read, dtype, values, selects):
    attrs = [[{"name": "a", "dtype": dtype, "value": value}] for value in values]
    entries = read([entry(f"k{i}", attrs=one) for i, one in enumerate(attrs)])
    assert [e.attrs[0].selects for e in entries] == [selects] * 2


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (EXP[:300], "not valid JSON.*line 1[0-9] column"),
        ("", "not valid JSON"),
        ("[]", "top level: should be a table"),
        ('{"op_list": []}', "op_type: this required key is missing"),
        ('{"op_type": "A", "op_type": "B", "op_list": []}', "'op_type' is given twice"),
        ("[" * 200_000, "nested too deeply"),
        (b'{"op_type": "\xe9"}', "byte 13 is not UTF-8"),
        ([entry(), entry()], r"entries \[0, 1\] have the same bin_filename"),
        ([entry(inputs=[tensor("flaot32")])], r"op_list\[0\].inputs\[0\].dtype.*mean 'float32'"),
        ([entry(inputs=[tensor(shape=[-2, 3])])], "must stand alone"),
        ([entry(inputs=[tensor(shape=["3"])])], r"inputs\[0\].shape\[0\].*integer, not '3'"),
        ([entry(inputs=[tensor(shape=[-1], range=[[5, 2]])])], "maximum below its minimum"),
        ([entry(inputs=[[tensor(), tensor()]])], "exactly one object"),
        ([entry(attrs=[{"name": "a", "dtype": "int", "value": "3"}])], "'3' of 'a' is not a int"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_broken_file_gets_its_name_the_place_and_the_cause(read, content, said):
    with pytest.raises(InputError, match=f"op_binary.json: .*{said}"):
        read(content)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big_binary.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="64 MiB"):
        load_entries(tmp_path)


def test_a_tree_keeps_chips_apart_and_reads_each_file_once(tmp_path):
    for chip in ("a", "b"):
        folder = tmp_path / "exp/op_host/config" / chip
        folder.mkdir(parents=True)
        (folder / "exp_binary.json").write_text(EXP)
        (folder / "._exp_binary.json").write_bytes(b"\0\5")
    entries = load_entries(tmp_path, folder / "exp_binary.json")
    assert Counter(entry.chip for entry in entries) == {"a": 3, "b": 3}


def test_the_specs_command_explains_what_cannot_be_tested(project):
    kinds = [tensor("int4"), tensor(format="FRACTAL_NZ"), tensor()]
    entries = [entry(f"k{i}", inputs=[t], outputs=[t]) for i, t in enumerate(kinds)]
    project.write("t/exp_binary.json", json.dumps({"op_type": "Exp", "op_list": entries}))
    project.write("t/new_binary.json", json.dumps({"op_type": "New", "op_list": [entry()]}))
    status, output = project.opcert("specs", "t", "--json")
    found = json.loads(output)
    assert (status, found["files"], found["entries"], found["testable"]) == (0, 2, 4, 1)
    assert found["ops"]["Exp"]["reference"] and not found["ops"]["New"]["reference"]
    assert "int4" in str(found["ops"]["Exp"]) and "FRACTAL_NZ" in str(found["ops"]["Exp"])


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("wide", [np.float64, np.longdouble])
def test_narrow_floats_are_rounded_once(name, wide):
    dtype = DTYPES[name]
    lower = np.arange(0x70 if dtype.itemsize == 1 else 0x7B00, dtype=f"u{dtype.itemsize}")
    values = lower.view(dtype).astype(wide)
    ties = values + spacing(values, dtype) / 2
    assert (bits(rounded(np.nextafter(ties, 0), dtype)) == lower).all()
    assert (bits(rounded(np.nextafter(ties, np.inf), dtype)) == lower + 1).all()
    assert (bits(rounded(ties, dtype)) == lower + lower % 2).all()


@pytest.mark.parametrize(("second_key", "selects"), [("diy,2/1", False), ("diy,2/0", True)])
def test_a_bool_selects_only_among_entries_with_one_key_of_their_own(read, second_key, selects):
    def flagged(name, key, value):
        attrs = [{"name": "transpose", "dtype": "bool", "value": value}]
        return entry(name, simplified_key=key, attrs=attrs)

    entries = read([flagged("a", "diy,2/0", False), flagged("b", second_key, True)])
    assert [one.attrs[0].selects for one in entries] == [selects] * 2


def test_canns_misspelling_of_epsilon_is_corrected(read):
    (only,) = read([entry(attrs=[{"name": "epsilion", "dtype": "float", "value": None}])])
    assert only.attrs[0].name == "epsilon"


@pytest.mark.parametrize(
    ("dtype", "values", "selects"),
    [
        ("string", ["none", "none"], False),
        ("bool", [False, False], False),
        ("bool", [False, True], True),
    ],
)
def test_in_canns_own_entries_a_value_that_all_share_is_a_placeholder(read, dtype, values, selects):
    attrs = [[{"name": "a", "dtype": dtype, "value": value}] for value in values]
    numbered = [tensor(index=0)]
    entries = read([entry(f"k{i}", inputs=numbered, attrs=one) for i, one in enumerate(attrs)])
    assert [e.attrs[0].selects for e in entries] == [selects] * 2


def test_of_a_key_that_an_entry_gives_twice_the_last_counts(read):
    twice = EXP.replace('"bin_filename"', '"bin_filename": "first", "bin_filename"')
    assert read(twice) == read(EXP)
