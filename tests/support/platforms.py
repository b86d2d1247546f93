"""Builders for Moodle's and Canvas's downloads, and simulations of their importers."""

import csv
import io
import json
import re
import zipfile

MONDAY, TUESDAY, FRIDAY = ((2026, 3, day, 10, 0, 0) for day in (2, 3, 6))

MOODLE_TITLES = {
    "en": "Identifier,Full name,Email address,Status,Grade,Maximum Grade,Grade can be changed,"
    "Last modified (submission),Last modified (grade),Feedback comments",
    "de": "ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung,Bestwertung,"
    "Bewertung kann geändert werden,Zuletzt geändert (Abgabe),Zuletzt geändert (Bewertung),"
    "Feedback als Kommentar",
    # Represents a language whose column titles gdlab does not recognize.
    "it": "Identificativo,Nome completo,Indirizzo email,Stato,Valutazione,Voto massimo,"
    "Modificabile,Ultima modifica (consegna),Ultima modifica (voto),Commenti",
}
PARTICIPANT_PREFIXES = {"en": "Participant ", "de": "Teilnehmer/in", "it": "Partecipante "}


def make_zip(files, date=MONDAY, dates=None):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            content = json.dumps(content) if isinstance(content, dict) else content
            info = zipfile.ZipInfo(name, (dates or {}).get(name, date))
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def format_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def make_worksheet_rows(students, language="en", maximum="20.00"):
    """Return a Moodle worksheet. `students` maps an id to a name, a grade and a comment."""
    return [MOODLE_TITLES[language].split(",")] + [
        [
            f"{PARTICIPANT_PREFIXES[language]}{key}",
            name,
            f"{key}@example.org",
            "Submitted",
            grade,
            maximum,
        ]
        + ["Yes", "Monday, 2 March 2026, 9:00 AM", "-", comment]
        for key, (name, grade, comment) in students.items()
    ]


def insert_column(rows, title, cells):
    """Return `rows` with a new column after Status, where Moodle puts Group and Marker."""
    return [[*row[:4], cell, *row[4:]] for row, cell in zip(rows, [title, *cells], strict=True)]


def anonymize_worksheet(rows):
    return [[row[0], *row[3:]] for row in rows]


def make_canvas_gradebook_rows(students, title="Lab 1: gdlab (5150)", maximum="20.00"):
    """Return a Canvas gradebook. `students` maps an id to a name and a grade."""
    student_titles = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]
    return [
        [*student_titles, "Quiz (5149)", title, "gdlab Current Score"],
        ["", "", "", "", "", "", "Manual Posting", ""],
        ["    Points Possible", "", "", "", "", "5.00", maximum, "(read only)"],
        *(
            [name, key, f"00{key}", f"u{key}", "Group A", "4.00", grade, "80.00"]
            for key, (name, grade) in students.items()
        ),
    ]


def simulate_moodle_import(data, stored, language="en", maximum=20):
    """Return `stored`, which maps an id to [grade, comment], after importing the CSV `data`.

    Simulates Moodle with its option to overwrite more recently modified records enabled.
    """
    header, *rows = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    titles = MOODLE_TITLES[language].split(",")
    key, grade, _ = (header.index(titles[index]) for index in (0, 4, 8))
    assert {len(row) for row in rows} == {len(header)}
    stored = {student_id: list(record) for student_id, record in stored.items()}
    for row in rows:
        if (record := stored.get(row[key][len(PARTICIPANT_PREFIXES[language]) :])) is None:
            continue
        value = float(re.match(r"-?[\d.]*", row[grade])[0] or 0)  # PHP casts non-numbers to 0.
        if row[grade] and 0 <= value <= maximum:
            record[0] = value
        if titles[9] in header:
            record[1] = row[header.index(titles[9])]
    return stored


def simulate_canvas_import(data, stored):
    """Return `stored`, which maps (user id, assignment id) to a grade, after importing `data`."""
    header, *rows = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    assert len(header) > 3 and "Student" in header[0] and "ID" in header[1]
    stored = dict(stored)
    for row in rows:
        if "Points Possible" in row[0]:
            continue
        for index in range(header.index("Section") + 1, len(header)):
            if re.search(
                "(Current|Final) (Score|Points|Grade)|Override (Score|Grade)", header[index]
            ):
                continue
            key = row[1], re.search(r"\((\d+)\)$", header[index])[1]
            stored[key] = float(row[index]) if row[index] else None
    return stored


def simulate_moodle_feedback_upload(path, participants):
    """Return the files in the zip `path` that each of `participants` receives."""
    received = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            directory, name = entry.split("/")
            _, key, *plugin = directory.split("_", 4)
            if key in participants and plugin[:2] == ["assignsubmission", "file"]:
                received.setdefault(key, {})[name] = archive.read(entry)
    return received


def simulate_canvas_feedback_upload(path, attachments):
    """Return each user's files. `attachments` maps (user id, attachment id) to the filename."""
    received = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            user, attachment = [token for token in entry.split("_") if token.isdigit()][:2]
            received.setdefault(user, {})[attachments[user, attachment]] = archive.read(entry)
    return received
