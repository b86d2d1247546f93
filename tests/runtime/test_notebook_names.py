"""`match_notebook_name` matches a file's name with a notebook's name by whole words."""

from types import SimpleNamespace

import pytest

from gdlab_runtime.notebook.discovery import match_notebook_name

MANIFEST = SimpleNamespace(notebooks=["lab1", "lab1_extra", "lab12", "03_deterministic", "übung"])


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("lab1.ipynb", "lab1"),
        ("Copy of Lab-1 (2).ipynb", "lab1"),
        ("lab1-Copy1.ipynb", "lab1"),
        ("lab1_2.ipynb", "lab1"),
        ("lab12.ipynb", "lab12"),
        ("lab1_extra.ipynb", "lab1_extra"),
        ("lab1extra.ipynb", "lab1_extra"),
        ("ada_101_5_03_deterministic-1.ipynb", "03_deterministic"),
        ("Ada03DeterministicFinal.pdf", "03_deterministic"),
        ("U\u0308BUNG.ipynb", "übung"),
        ("lab10.ipynb", None),
        ("lab123.ipynb", None),
        ("collab1.ipynb", None),
        ("103_deterministic.ipynb", None),
        ("lab1/notes.ipynb", None),
    ],
)
def test_match_notebook_name_respects_word_boundaries(filename, expected):
    assert match_notebook_name(filename, MANIFEST) == expected
