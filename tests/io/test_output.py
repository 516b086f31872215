import csv
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aamkit.core.errors import OutputError
from aamkit.io.output import appending, atomic, check_output, locked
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


def test_a_video_is_protected_by_its_frames(text):
    video = text("clip.mp4", "frames")
    with pytest.raises(OutputError, match="also an input"):
        check_output(video, [f"{video}#3"], force=True)


def test_a_second_run_is_refused_and_no_lock_is_left(tmp_path):
    result = tmp_path / "new" / "out.csv"
    with locked(result, None, result):
        check_output(result.parent)
        with pytest.raises(OutputError, match=r"out\.csv is being written"), locked(tmp_path / "b.csv", result):
            pass
        with pytest.raises(OutputError, match="another run"), locked(tmp_path / "new/../new/out.csv"):
            pass
    assert not list(tmp_path.iterdir())
    with locked(result):
        result.write_text("done")
    assert list(result.parent.iterdir()) == [result]


def test_a_full_disk_leaves_only_whole_rows(text):
    resource = pytest.importorskip("resource")
    path, limits = text("out.csv", "x,y\n"), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (22, limits[1]))
    try:
        with pytest.raises(OutputError, match=r"out\.csv cannot be written"), appending(path) as append:
            for _ in range(5):
                append("123,456\n")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_text() == "x,y\n" + 2 * "123,456\n"


@given(st.text("=+-@' \t\r\n,;\"a1", min_size=1))
def test_text_never_starts_a_formula_and_comes_back_whole(name):
    [[cell, _]] = csv.reader([format_row([name, 1])])
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert plain_text(cell) == name


def test_numbers_stay_numbers():
    assert format_row([-1.23456, np.float32(2), np.nan, None, True, -0.0001, 7], 2) == "-1.23,2,,,1,0,7\n"
