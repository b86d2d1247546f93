"""Parses the entry names in a Moodle or Canvas download."""

import re
from dataclasses import dataclass
from typing import Final, Literal

MOODLE: Final = "moodle"
CANVAS: Final = "canvas"
type PlatformName = Literal["moodle", "canvas"]

# Sites customize the prefix, so the pattern relies on the plugin name, which is never translated.
_MOODLE_ENTRY = re.compile(
    r"(?:^|/)(?P<name>[^/]*?)(?:_(?P<id>[0-9]{1,18}))?"
    r"_assignsubmission_(?P<plugin>[a-z0-9]+)(?:_?/|_)(?P<file>.+)"
)
_CANVAS_ID = r"[1-9][0-9]{0,19}"
_CANVAS_SUFFIX = rf"_(?:(?P<attachment>{_CANVAS_ID})_(?P<file>.+)|(?:text|link)\.html)"
_CANVAS_ANONYMOUS_ENTRY = re.compile(
    rf"(?P<name>)(?P<late>LATE_)?(?P<id>anon_[A-Za-z0-9]{{5}}){_CANVAS_SUFFIX}"
)
# A short number before two longer ones is the end of a group name, as in "lab_7".
_CANVAS_ENTRY = re.compile(
    r"(?P<name>[^\s.]+?(?:_[0-9]{1,2}(?=(?:_[1-9][0-9]{2,}){2}_))?)"
    rf"(?P<late>_LATE|[_-]late)?_(?P<id>{_CANVAS_ID}){_CANVAS_SUFFIX}"
)
_NOT_A_FILE = "it is online text or a link, not an uploaded file"


@dataclass(frozen=True)
class UploadInfo:
    """The fields of one entry name."""

    student_id: str
    name: str  # Of the student or group.
    filename: str  # As uploaded by the student.
    is_late: bool = False
    attachment_id: int = 0
    skip_reason: str = ""  # Non-empty if the entry cannot be collected.


def parse_upload(entry_name: str) -> UploadInfo | None:
    """Parse `entry_name` in either platform's format, or return None."""
    return parse_moodle_upload(entry_name) or parse_canvas_upload(entry_name)


def parse_moodle_upload(entry_name: str) -> UploadInfo | None:
    if not (match := _MOODLE_ENTRY.search(entry_name)):
        return None
    skip_reason = ""
    if match["plugin"] != "file":
        skip_reason = _NOT_A_FILE
    elif not match["id"]:
        skip_reason = "it is from students who are in no group, and Moodle gives them no id"
    name = " ".join(match["name"].replace("_", " ").split())
    return UploadInfo(match["id"] or "", name, match["file"], skip_reason=skip_reason)


def parse_canvas_upload(entry_name: str) -> UploadInfo | None:
    basename = entry_name.rpartition("/")[2]
    match = _CANVAS_ANONYMOUS_ENTRY.fullmatch(basename) or _CANVAS_ENTRY.fullmatch(basename)
    if not match:
        return None
    return UploadInfo(
        match["id"],
        match["name"],
        match["file"] or "",
        is_late=bool(match["late"]),
        attachment_id=int(match["attachment"] or 0),
        skip_reason="" if match["file"] else _NOT_A_FILE,
    )


def strip_duplicate_suffix(filename: str) -> str:
    """Return `lab.ipynb` for `lab-2.ipynb`, which is Canvas's name for its third upload."""
    return re.sub(r"(?<=.)-(?:[0-9]{1,3}|[0-9a-f]{8}-[0-9a-f-]{27})(?=\.\w+$)", "", filename)
