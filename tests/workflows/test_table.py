import csv
from dataclasses import replace

import numpy as np
import pytest

from aamkit.core.errors import OutputError
from aamkit.core.fit import Fit, Pose
from aamkit.core.labels import Spacing
from aamkit.workflows.table import Columns, read_results, results_table, without_unsure

FIT = Fit(np.array([[1.25, -2.0], [3.0, 4.0]]), np.array([0.5, 7.0]), np.array([0.9, 0.4]), 0.75, True)
NOTHING = Fit(np.full((2, 2), np.nan), np.full(2, np.inf), np.zeros(2), 0.0, False)
PLAIN = Columns(("a", "b"))


def test_columns_are_those_of_the_manual():
    assert (
        ",".join(PLAIN.header) == "image,found,confidence,a_x,a_y,a_radius,a_likelihood,b_x,b_y,b_radius,b_likelihood"
    )
    assert PLAIN.line(["nan.png"], FIT) == "nan.png,1,0.7500,1.250,-2.000,0.500,0.900,3.000,4.000,7.000,0.400\n"
    assert PLAIN.line(["x.png"], NOTHING) == "x.png,0,0.0000,,,,0.000,,,,0.000\n"


def test_optional_columns_follow_the_landmarks():
    columns = Columns(("a", "b"), ("frame", "time"), pose=True, mirrored=True, spacing=True)
    fit = replace(FIT, mirrored=True, pose=Pose(10, -5, 2, np.zeros((2, 4))), spacing=Spacing(0.1, 0.2, "mm"))
    full, empty = csv.reader([columns.line([3, 0.1], fit), columns.line([4, 0.2], NOTHING)])
    assert full[-7:] == ["10.000", "-5.000", "2.000", "1", "0.1", "0.2", "mm"] and empty[-7:] == [""] * 7
    assert columns.row(columns.line([3, 0.1], fit)).fit.spacing == fit.spacing


@pytest.mark.parametrize("limit", [{"max_radius": 2}, {"min_likelihood": 0.5}])
def test_unsure_points_go_missing_and_keep_their_radius_and_likelihood(limit):
    assert PLAIN.line(["x"], without_unsure(FIT, **limit)).endswith("1.250,-2.000,0.500,0.900,,,7.000,0.400\n")


@pytest.mark.parametrize("name", ["=cmd().png", 'a,"b".png', "two\nlines.png", "é.png", "\udce9.png"])
def test_names_stay_text_and_read_back(tmp_path, name):
    columns = Columns(("@a", "b"))
    with results_table(tmp_path / "out.csv", columns.header) as append:
        append(columns.line([name], FIT))
    assert b",'@a_x" in (data := (tmp_path / "out.csv").read_bytes()) and b"\n=" not in data
    ((key, (row,)),) = read_results(tmp_path / "out.csv", columns).items()
    assert key == name and row.line == columns.line([name], FIT)
    np.testing.assert_array_equal(row.fit.points, FIT.points)


def test_an_earlier_file_stays_until_the_first_row_and_rows_are_there_at_once(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    with results_table(path, PLAIN.header) as append:
        assert path.read_text() == "earlier"
        append(PLAIN.line(["x"], FIT))
        assert len(path.read_text().splitlines()) == 2


def test_a_table_cut_anywhere_gives_its_whole_rows(tmp_path):
    path = tmp_path / "out.csv"
    with results_table(path, PLAIN.header) as append:
        append(PLAIN.line(["x"], FIT) + PLAIN.line(["y"], FIT))
    text = path.read_text()
    for end in range(text.index("\n") + 1, len(text) + 1):
        path.write_text(text[:end])
        assert len(read_results(path, PLAIN)) == text[:end].count("\n") - 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [("image,x\n", "other columns"), ("my notes", "other columns"), ("image,found,confidence\nx,1\n", "line 2")],
)
def test_a_foreign_table_is_refused(tmp_path, text, cause):
    (tmp_path / "out.csv").write_text(text)
    with pytest.raises(OutputError, match=cause):
        read_results(tmp_path / "out.csv", Columns(()))
