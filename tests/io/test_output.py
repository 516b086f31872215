import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aamkit.core.errors import OutputError
from aamkit.io.output import atomic, check_output
from aamkit.io.table import format_row, plain_text


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, text):
    path = text("result.csv", "earlier")
    with pytest.raises(KeyboardInterrupt), atomic(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_stays_private(text):
    (path := text("result.csv", "earlier")).chmod(0o600)
    with atomic(path) as temporary:
        temporary.write_text("later")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o600)


def test_an_input_is_never_replaced_and_a_result_only_by_force(tmp_path, text):
    source, result = text("in.csv", "labels"), text("out.csv", "earlier")
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(OutputError, match="also an input"):
        check_output(tmp_path / "link.csv", [None, source], force=True)
    with pytest.raises(OutputError, match="--force"):
        check_output(result, [source])
    with pytest.raises(OutputError, match="is a file"):
        check_output(source / "below.csv")
    check_output(result, [source], force=True)


@given(st.text("=+-@' \t\r\n,;\"a1", min_size=1))
def test_text_never_starts_a_formula_and_comes_back_whole(name):
    [[cell, _]] = csv.reader([format_row([name, 1])])
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert plain_text(cell) == name


def test_numbers_stay_numbers():
    assert format_row([-1.23456, np.float32(2), np.nan, None, True, -0.0001, 7], 2) == "-1.23,2,,,1,0,7\n"
