import json
import pickle
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import aamkit
from aamkit.core.component import COMPONENTS, component
from aamkit.core.errors import LimitError, ModelError
from aamkit.core.types import Array
from aamkit.io import modelfile

RELEASED = Path(__file__).parent / "released"


def opened(data):
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["aamkit"]
    return safetensors.numpy.load(data), json.loads(header)


def closed(arrays, header):
    return safetensors.numpy.save(arrays, {"aamkit": json.dumps(header)})


def test_a_saved_model_gives_the_same_fit_and_the_same_bytes(model, new_heads, tmp_path):
    model.save(tmp_path / "heads.aam")
    loaded = aamkit.load(tmp_path / "heads.aam")
    before, after = model.fit(new_heads[0].image), loaded.fit(new_heads[0].image)
    assert np.array_equal(before.points, after.points) and before.confidence == after.confidence
    assert loaded.to_bytes() == model.to_bytes()
    assert loaded.fitter.shape is loaded.shape
    assert [path.name for path in tmp_path.iterdir()] == ["heads.aam"]


def test_bad_files_are_named_with_their_cause(model, tmp_path):
    data = model.to_bytes()
    arrays, header = opened(data)
    for content, cause in [
        (data[: len(data) // 2], "cut short"),
        (b"", "not an aamkit model"),
        (pickle.dumps({"a": 1}), "not an aamkit model"),
        (safetensors.numpy.save({"w": np.zeros(3)}), "not an aamkit model"),
        (closed(arrays, header | {"version": 3}), "format version 3"),
        (closed({}, header), "damaged"),
        (data[:-9000] + bytes(4096) + data[-4904:], "checksum"),
        (modelfile.pack(header["model"] | {"version": 9}, arrays), "version 9 of the component model"),
        (modelfile.pack(header["model"] | {"kind": "ensemble"}, arrays), "component ensemble, which is newer"),
        (modelfile.pack(header["model"] | {"arrays": {"odds": "x"}}, arrays), "entry odds .* newer"),
    ]:
        (tmp_path / "bad.aam").write_bytes(content)
        with pytest.raises(ModelError, match=f"bad.aam .*{cause}"):
            aamkit.load(tmp_path / "bad.aam")
    with pytest.raises(ModelError, match="cannot be read"):
        aamkit.load(tmp_path / "absent.aam")


def test_a_file_outlives_the_renaming_of_a_class_and_of_its_field():
    @component("example")
    @dataclass(frozen=True)
    class Before:
        values: Array

    @component("example", weights="values")
    @dataclass(frozen=True)
    class After:
        weights: Array
        added: int = 3

    try:
        after = modelfile.from_bytes(After, modelfile.to_bytes(Before(np.arange(2.0))), "the data")
    finally:
        del COMPONENTS[Before], COMPONENTS[After]
    assert (after.weights.tolist(), after.added) == ([0, 1], 3)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.aam").open("wb") as file:
        file.truncate(modelfile.MAX_MODEL_BYTES + 1)
    with pytest.raises(LimitError):
        aamkit.load(tmp_path / "huge.aam")


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


ARRAY_CHANGES = [
    lambda a: a[:-1],
    lambda a: a[..., :-1],
    lambda a: a[:0],
    lambda a: a[None],
    lambda a: np.concatenate([a, a]),
    lambda a: a.astype(np.float16),
    lambda a: np.zeros_like(a),
    lambda a: np.full_like(a, np.nan if a.dtype.kind == "f" else 127),
    lambda a: np.full_like(a, 1e30 if a.dtype.kind == "f" else True if a.dtype == bool else np.iinfo(a.dtype).max),
]
VALUES = [None, -1, 0, 3, 10**6, 1e300, -0.5, 1e-300, "x", True, [], {}]


@cache
def saved_again(name):
    return aamkit.load(RELEASED / f"1-{name}.aam").to_bytes()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=300)
@given(data=st.data())
def test_a_mutated_model_is_refused_or_fits(model, new_heads, data):
    other = data.draw(st.none() | st.sampled_from(["asm-3d", "aam-rgb", "regression-wavelets", "ftsm"]))
    arrays, header = opened(saved_again(other) if other else model.to_bytes())
    if data.draw(st.booleans()):
        name = data.draw(st.sampled_from(sorted(arrays)))
        arrays[name] = np.ascontiguousarray(data.draw(st.sampled_from(ARRAY_CHANGES))(arrays[name]))
    else:
        node, key = data.draw(st.sampled_from(list(leaves(header["model"]))))
        node[key] = data.draw(st.sampled_from(VALUES))
    try:
        mutant = aamkit.Model.from_bytes(modelfile.pack(header["model"], arrays))
    except ModelError:
        return
    for box in (new_heads[0].box, None):
        assert mutant.fit(new_heads[0].image, box).points.shape == mutant.shape.mean.shape
