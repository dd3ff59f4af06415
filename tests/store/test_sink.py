"""The file under the HDF5 writer behaves as a plain one, whatever it holds back."""

import io
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from demoprep.store import sink

WRITES = st.tuples(st.integers(0, 70), st.binary(min_size=1, max_size=40))


@settings(max_examples=3 * settings().max_examples)
@given(st.lists(WRITES | st.tuples(st.integers(0, 70), st.integers(1, 40))))
def test_any_writes_and_reads_give_what_a_plain_file_gives(calls):
    plain = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(sink, "HUGE_PAGE", 16):
        with sink.Sink(Path(folder, "file")) as ours:
            for position, what in calls:
                ours.seek(position), plain.seek(position)
                method = "write" if isinstance(what, bytes) else "read"
                assert getattr(ours, method)(what) == getattr(plain, method)(what)
        assert Path(folder, "file").read_bytes() == plain.getvalue()
