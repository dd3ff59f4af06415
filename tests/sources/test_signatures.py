"""A text file that is saved again in another form leaves its recording the same."""

import codecs
import hashlib
import json

import pytest
from by_hand import edited_manifest, read_manifest
from helpers import pack, vpt_line, write_minerl, write_vpt
from xxhash import xxh3_128_hexdigest

import demoprep
from demoprep.media.blobs import Blob
from demoprep.media.text import earlier_digests, text_digest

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


def minerl_text(folder):
    file = write_minerl(folder, 5) / "metadata.json"
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2), newline="\n")
    return file


def vpt_text(folder):
    file = write_vpt(folder / "run", [vpt_line(dx=tick) for tick in range(5)])
    file.write_text(file.read_text(), newline="\n")
    return file


def identity_of_bytes(text_file):
    """What datasets of formats 1 and 2 hold for the recording that has this file."""

    def digest(value):
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()

    def hashed(file):
        return xxh3_128_hexdigest(file.read_bytes())

    (video,) = text_file.parent.glob("*.mp4")
    parts = [hashed(text_file), video.stat().st_size, None]
    if text_file.suffix == ".json":
        parts = [hashed(text_file.with_name("rendered.npz")), *parts[:2]]
    return digest([digest(parts), hashed(video)])[:32]


@pytest.fixture
def saved_as(tmp_path):
    def saved_as(content):
        (tmp_path / "text").write_bytes(content)
        return Blob("text", tmp_path / "text")

    return saved_as


@pytest.mark.parametrize("typed", ["", "é€"])
@pytest.mark.parametrize("saved", SAVED)
def test_the_digest_is_that_of_the_clean_file(saved_as, typed, saved):
    text = f'{{"chars": "{typed}"}}\n' * 12_000  # It is read in several blocks.
    clean = xxh3_128_hexdigest(text.encode())
    assert text_digest(saved_as(text.encode())) == clean
    assert clean not in earlier_digests(saved_as(text.encode()))

    content = SAVED[saved](text)
    assert text_digest(saved_as(content)) == clean
    assert earlier_digests(saved_as(content))[0] == xxh3_128_hexdigest(content)


@pytest.mark.parametrize(("before", "after"), [(b"", b"\n"), (b"", b"\r\n"), (b"\n", b"")])
def test_an_editor_may_end_the_last_line(saved_as, before, after):
    known = text_digest(saved_as(b"[1]\n[2]" + before))
    assert known in earlier_digests(saved_as(b"[1]\n[2]" + after))


def test_other_content_has_another_digest(saved_as):
    contents = [b"[1]\r\n", b"[2]\r\n", b"\x81", b"\x8d", b"\xff\xfe\0\xd8", b"\0" * 9, b""]
    assert len({text_digest(saved_as(content)) for content in contents}) == len(contents)


@pytest.mark.parametrize("write", [minerl_text, vpt_text])
def test_an_append_knows_a_file_that_was_saved_again(tmp_path, out, write):
    file = write(tmp_path / "src/a")
    (episode,) = demoprep.convert(tmp_path / "src", out).episodes
    assert read_manifest(out)["episodes"][0]["source"] == identity_of_bytes(file)

    file.write_bytes(SAVED["UTF-16 with CRLF"](file.read_text()))
    packed = pack(tmp_path / "src", tmp_path / "packed.zip")
    assert demoprep.convert(packed, out, append=True).episodes == (episode,)

    with edited_manifest(out) as manifest:  # An earlier release signed the bytes as they were.
        manifest["episodes"][0]["source"] = identity_of_bytes(file)
    assert demoprep.convert(tmp_path / "src", out, append=True).episodes == (episode,)
