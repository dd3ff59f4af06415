"""A text file that is saved again in another form leaves its recording the same."""

import codecs
import json

import pytest
from helpers import pack, vpt_line, write_minerl, write_vpt

import demoprep
from demoprep.base.hashing import digest
from demoprep.media import text
from demoprep.sources.find import find

SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 1).encode(),
    "a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16 with CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE with no mark": lambda text: text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "Windows-1252 with CRLF": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "a mark before Windows-1252": lambda text: codecs.BOM_UTF8 + text.encode("cp1252"),
}


def minerl_text(folder, typed=""):
    file = write_minerl(folder, 5) / "metadata.json"
    metadata = json.loads(file.read_text()) | {"stream_name": typed}
    file.write_bytes(json.dumps(metadata, indent=2, ensure_ascii=False).encode())
    return file


def vpt_text(folder, typed=""):
    file = write_vpt(folder / "run", [vpt_line(dx=tick) for tick in range(5)])
    file.write_bytes(file.read_text().replace('"chars": ""', f'"chars": "{typed}"').encode())
    return file


def recording_in(source):
    (recording,) = find(source).recordings.values()
    return recording


def signature_of_bytes(recording):
    """The signature that datasets of formats 1 and 2 hold."""
    video, *others = recording.files()
    if len(others) == 1:
        return digest([others[0].digest(), video.size(), None])
    return digest([others[0].digest(), others[1].digest(), video.size()])


@pytest.mark.parametrize("write", [minerl_text, vpt_text])
@pytest.mark.parametrize("typed", ["", "é€"])
@pytest.mark.parametrize("saved", SAVED)
def test_the_signature_is_that_of_the_clean_file(tmp_path, monkeypatch, write, typed, saved):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 7)  # Blocks then split characters and CRLF.
    file = write(tmp_path / "src", typed)
    recording = recording_in(tmp_path / "src")
    clean = recording.signature()
    assert clean == signature_of_bytes(recording)
    assert clean not in recording.earlier_signatures()

    file.write_bytes(SAVED[saved](file.read_bytes().decode()))
    assert recording.signature() == clean
    assert recording.earlier_signatures()[0] == signature_of_bytes(recording)
    assert recording_in(pack(tmp_path / "src", tmp_path / "packed.zip")).signature() == clean


@pytest.mark.parametrize("write", [minerl_text, vpt_text])
@pytest.mark.parametrize(("before", "after"), [(b"", b"\n"), (b"", b"\r\n"), (b"\n", b"")])
def test_an_editor_may_end_the_last_line(tmp_path, write, before, after):
    file = write(tmp_path)
    content = file.read_bytes().rstrip()
    file.write_bytes(content + before)
    known = recording_in(tmp_path).signature()
    file.write_bytes(content + after)
    assert known in recording_in(tmp_path).earlier_signatures()


@pytest.mark.parametrize("write", [minerl_text, vpt_text])
def test_other_content_has_another_signature(tmp_path, write):
    file = write(tmp_path)
    recording = recording_in(tmp_path)
    contents = [b"[1]\r\n", b"[2]\r\n", b"\x81", b"\x8d", b"\xff\xfe\0\xd8", b"\0" * 9, b""]
    signatures = set()
    for content in contents:
        file.write_bytes(content)
        signatures.add(recording.signature())
    assert len(signatures) == len(contents)


@pytest.mark.parametrize("write", [minerl_text, vpt_text])
def test_an_append_knows_a_file_that_was_saved_again(tmp_path, out, write):
    file = write(tmp_path / "src/a")
    (name,) = [episode.name for episode in demoprep.convert(tmp_path / "src", out).episodes]
    file.write_bytes(SAVED["UTF-16 with CRLF"](file.read_text()))
    grown = demoprep.convert(tmp_path / "src", out, append=True)
    assert [episode.name for episode in grown.episodes] == [name]
