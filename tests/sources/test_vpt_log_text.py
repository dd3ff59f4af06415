"""Logs in any encoding convert, and what is refused is refused with its cause."""

import codecs
import json

import pytest
from helpers import vpt_line, write_vpt

import demoprep
from demoprep import DemoprepError


def log_text(typed):
    lines = [json.dumps(vpt_line(dx=20 * tick)) for tick in range(3)]
    return "".join(line.replace('"chars": ""', f'"chars": "{typed}"') + "\n" for line in lines)


SAVED = {
    "UTF-16 LE": codecs.BOM_UTF16_LE + log_text("木").encode("utf-16-le"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + log_text("木").encode("utf-16-be"),
    "UTF-16 LE with no mark": log_text("木").encode("utf-16-le"),
    "UTF-16 BE with no mark": log_text("木").encode("utf-16-be"),
    "UTF-32": log_text("木").encode("utf-32"),
    "UTF-16 cut in its last line end": log_text("木").encode("utf-16")[:-1],
    "UTF-8 cut in a character": (log_text("木") + '{"chars": "木').encode()[:-1],
    "bytes of no encoding": log_text("\x81\xff\x8d").encode("latin-1"),
    "a mark before Windows-1252": codecs.BOM_UTF8 + log_text("€").encode("cp1252"),
    "blank lines first": ("\r\n" * 20 + log_text("é")).encode("utf-16"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_logs_in_any_encoding(tmp_path, saved):
    log = write_vpt(tmp_path / "run", [vpt_line()] * 3)
    log.write_bytes(SAVED[saved])
    (run,) = demoprep.trajectories(log)
    assert run.actions["camera"][:, 1].tolist() == [0, 3, 6]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"forward": 1}\n' * 3, "has no 'mouse'.*another schema.*\"keyboard\""),
        (b"[1, 2]\n" * 3, "not an object.*another schema"),
        (b"forward,back\n1,0\n", "line 1 .* not valid JSON.*another schema"),
        (b"x" * (2**20 + 1), r"past the limit of 1 MiB \(1,048,576 bytes\)"),
        (bytes(64) + log_text("").encode(), "run.jsonl: it is not text in UTF-8"),
    ],
    ids=range(5),
)
def test_a_log_of_another_kind_is_not_blamed_on_the_download(tmp_path, out, data, message):
    log = write_vpt(tmp_path / "run", [vpt_line()] * 3)
    log.write_bytes(data)
    with pytest.raises(DemoprepError, match=message) as refusal:
        demoprep.convert(log, out)
    assert "download it again" not in str(refusal.value)
