"""Bytes become the text that was saved."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demoprep import Recipe, UsageError
from demoprep.base.encodings import decode_text

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("words", ["café", "cafés", "§§§§", "ß ÿþ", "“€” — ©®™±"])
def test_short_recipes_with_accents(words, encoding):
    for text in (f"#{words}\n", f"# {words}\nn_step = 3\n", f'{{"name": "{words}"}}'):
        assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("words", ["木を切る" * 40, "привет", "😀", "Ã©"])
def test_other_scripts(words, encoding):
    assert decode_text(f"# {words}\r\na = 1\r".encode(encoding)) == f"# {words}\na = 1\n"


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r")))
def test_valid_utf_8_is_never_misread(words):
    assert decode_text(f"# {words}".encode()) == f"# {words}"


def test_stray_bytes_and_empty_files():
    assert decode_text(codecs.BOM_UTF8 + b"a = 1 # \xe9\x81") == "a = 1 # é\x81"
    assert decode_text(b"") == decode_text(codecs.BOM_UTF8) == decode_text(codecs.BOM_UTF16) == ""


@pytest.mark.parametrize("data", [bytes(40), bytes(8) + b"a = 1", b"a = 1\0\0"])
def test_what_is_no_text_is_refused(data):
    with pytest.raises(UsageError, match="not text in UTF-8, UTF-16"):
        decode_text(data)


def test_a_recipe_that_is_cut_within_a_character_is_refused(tmp_path):
    (tmp_path / "cut.toml").write_bytes("frame_skip = 12".encode("utf-16")[:-1])
    with pytest.raises(UsageError, match=r"cut\.toml"):
        Recipe.load(tmp_path / "cut.toml")
