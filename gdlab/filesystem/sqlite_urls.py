"""Conversion between file paths and SQLite URLs, for paths that contain any character."""

import os
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from sqlalchemy import URL, make_url


def make_sqlite_url(path: Path) -> str:
    # SQLAlchemy 2.0 cannot escape a `?` in a path, but SQLite's `file:` URIs can.
    return URL.create("sqlite", database=path.as_uri(), query={"uri": "true"}).render_as_string()


def parse_sqlite_url(url: str) -> Path | None:
    """Return the path of the database at `url`, or None if it is not an SQLite file."""
    parsed = make_url(url)
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        return None
    if "uri" in parsed.query:
        return Path(os.fsdecode(unquote_to_bytes(urlsplit(parsed.database).path))).absolute()
    return Path(str(parsed.database)).absolute()
