import codecs

import pytest

from muster.api.wire import BadInputError
from muster.parse.text_files import read_text

MARKED = [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")]
MARKED += [(codecs.BOM_UTF32_LE, "utf-32-le"), (codecs.BOM_UTF32_BE, "utf-32-be")]


@pytest.mark.parametrize("text", ["é", "März;€\n", "a: “b”\nc: Øre\n"])
@pytest.mark.parametrize(("mark", "encoding"), [(b"", "utf-8"), (b"", "cp1252"), *MARKED])
def test_even_a_short_file_is_read_as_it_was_saved(tmp_path, text, mark, encoding):
    (tmp_path / "file").write_bytes(mark + text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize("content", [b"", codecs.BOM_UTF8])
def test_an_empty_file_is_read_without_a_warning(tmp_path, caplog, content):
    (tmp_path / "file").write_bytes(content)
    assert (read_text(tmp_path / "file"), caplog.text) == ("", "")


@pytest.mark.parametrize("content", [b"\x80\x81", "a: b".encode("utf-16-le"), "a: b".encode("utf-16")[:-1]])
@pytest.mark.parametrize("guess", [None, "cp437"])
def test_what_is_not_text_is_refused_whatever_chardet_would_guess(tmp_path, monkeypatch, content, guess):
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda _: guess)
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(BadInputError, match="it is not plain text"):
        read_text(tmp_path / "file")
