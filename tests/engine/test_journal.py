import json
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvdist import InputError
from cvdist.engine.journal import Journal
from cvdist.pairs import Outcome


def write(folder, count):
    with Journal(folder) as journal:
        for number in range(count):
            journal.record([(str(number), Outcome("ok", number / 3), False)], "")
    return folder / "journal" / "000001.jsonl"


@settings(max_examples=40)
@given(st.floats(0, 1))
def test_a_journal_cut_anywhere_keeps_its_whole_lines_and_takes_more(tmp_path_factory, share):
    folder = tmp_path_factory.mktemp("cut")
    segment = write(folder, 6)
    kept = segment.read_bytes()[: round(share * segment.stat().st_size)]
    segment.write_bytes(kept)
    with Journal(folder) as journal:
        found = [outcome.score() for number in range(6) if (outcome := journal.outcome(str(number), ""))]
        journal.add_note("later", 1)
    assert found == [number / 3 for number in range(len(found))] and len(found) >= kept.count(b"\n") - 1
    assert segment.read_bytes() == kept
    with Journal(folder) as journal:
        assert journal.note("later") == 1


def test_a_changed_digit_is_not_believed(tmp_path):
    segment = write(tmp_path, 3)
    segment.write_bytes(segment.read_bytes().replace(b"0.333", b"0.933"))
    with Journal(tmp_path) as journal:
        assert [journal.outcome(key, "") is None for key in "012"] == [False, True, False]


def test_arrays_come_back_exactly(tmp_path):
    arrays = [np.array([[0.1, np.nan]], np.float32), np.array(["é", "b"]), np.array(["x", None], object)]
    with Journal(tmp_path) as journal:
        journal.add_note("arrays", arrays)
    with Journal(tmp_path) as journal:
        for found, given_array in zip(journal.note("arrays"), arrays, strict=True):
            np.testing.assert_array_equal(found, given_array, strict=True)


def test_a_newer_format_is_refused(tmp_path):
    text = json.dumps({"format": 2}).encode()
    write(tmp_path, 1).write_bytes(b"%08x %s\n" % (zlib.crc32(text), text))
    with pytest.raises(InputError, match="newer cvdist"):
        Journal(tmp_path)


def test_a_failure_counts_only_under_the_same_limits(tmp_path):
    with Journal(tmp_path) as journal:
        journal.record([("key", Outcome("timeout"), False)], "1 s")
    with Journal(tmp_path) as journal:
        assert journal.outcome("key", "1 s").status == "timeout" and journal.outcome("key", "9 s") is None
