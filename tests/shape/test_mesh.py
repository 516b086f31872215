import numpy as np
import pytest

from aamkit.core.errors import LimitError, OptionError
from aamkit.shape.mesh import MAX_TRIANGLES, read_obj

CORNERS = "v 0 0 0\nv 1 0 0\nv 1 1 0\n"


def test_files_as_modelling_programs_write_them(tmp_path):
    text = "\ufeffv 0 0 0 1 0 0\nmtllib é.mtl\nv 1 0 0 1 0 0\nv 1 1 2 1 0 0 # top\n\n"
    text += "v\t0 1 0 1 0 0\nvn 0 0 1\nf 1/1/1 2//1 \\\n-2 -1\n"
    (tmp_path / "a.obj").write_text(text, encoding="utf-8", newline="\r\n")
    mesh = read_obj(tmp_path / "a.obj")
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3]]
    assert mesh.vertices[2].tolist() == [1, -1, -2]
    np.testing.assert_array_equal(mesh.colours, [(255, 0, 0)] * 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no faces"),
        (CORNERS + "f 1 2 4", "line 4"),
        (CORNERS + "f 0 1 2", "line 4"),
        ("v 1 2", "line 1"),
        (CORNERS + "v nan 0 0\nf 1 2 4", "finite"),
    ],
)
def test_bad_files_are_named(tmp_path, text, cause):
    (tmp_path / "a.obj").write_text(text)
    with pytest.raises(OptionError, match=rf"a\.obj.*{cause}"):
        read_obj(tmp_path / "a.obj")


def test_a_mesh_past_the_limit_is_refused(tmp_path):
    (tmp_path / "a.obj").write_text(CORNERS + "f" + " 1 2" * MAX_TRIANGLES)
    with pytest.raises(LimitError, match="triangles"):
        read_obj(tmp_path / "a.obj")
