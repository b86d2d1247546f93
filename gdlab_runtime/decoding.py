"""Decodes a text file that a spreadsheet program saved."""

from bs4.dammit import UnicodeDammit


def decode_text(data: bytes) -> str:
    """Decode `data` according to its byte order mark, else as UTF-8, else as Windows-1252."""
    # Latin-1 covers the five bytes that Windows-1252 leaves undefined.
    encodings = ["utf-8", "windows-1252", "latin-1"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""
