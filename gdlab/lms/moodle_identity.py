"""Matches Moodle submissions to the participants in a worksheet.

A download gives each submission a name and an id, which may be a participant's or a group's.
The two kinds have separate id sequences, so a match never relies on the id alone.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from .moodle_worksheet import GradingWorksheet

# The name in the download, by student id. None for a submission from another origin.
type SubmissionNames = Mapping[str, str | None]


@dataclass
class MatchResult:
    group_column: int | None
    participants: dict[str, list[str]] = field(default_factory=dict)  # Their ids, by student id.
    group_ids: set[str] = field(default_factory=set)  # The student ids that denote groups.
    is_individual: bool = False  # The names show that the student ids are participant ids.
    unmatched: dict[str, str] = field(default_factory=dict)  # The reason, by student id.
    notes: list[str] = field(default_factory=list)


def match_submissions(worksheet: GradingWorksheet, names: SubmissionNames) -> MatchResult:
    """Find the participants in `worksheet` who own each submission in `names`."""
    moodle_names = {key: name for key, name in names.items() if name is not None}
    group_column = worksheet.columns.group
    if group_column is None:
        group_column = _infer_group_column(worksheet, moodle_names)
    result = _match_groups(worksheet, moodle_names, group_column)
    individual_ids = {
        student_id
        for student_id in moodle_names.keys() - result.group_ids
        if _matches_participant(worksheet, student_id, moodle_names[student_id], group_column)
    }
    listed_ids = moodle_names.keys() & worksheet.rows.keys()
    if result.group_ids:
        individual_ids = {
            key for key in individual_ids if not worksheet.get_cell(key, group_column)
        }
    elif group_column is None and len(moodle_names) > 1 and len(set(moodle_names.values())) == 1:
        individual_ids = listed_ids  # Anonymous marking gives every submission the same name.
    elif 2 * len(individual_ids) < len(listed_ids):
        individual_ids = set()  # Most ids have other names, so the few matches are coincidental.
    result.is_individual = not result.group_ids and bool(
        individual_ids or group_column is None and not moodle_names
    )

    for student_id, name in names.items():
        if student_id in result.group_ids:
            continue
        is_participant = result.is_individual and student_id in worksheet.rows
        if student_id in individual_ids or is_participant and name is None:
            result.participants[student_id] = [student_id]
        elif (
            is_participant
            and group_column is None
            and _has_common_word(worksheet, student_id, name)
        ):
            result.participants[student_id] = [student_id]
            label = worksheet.format_participant(student_id)
            result.notes.append(f"{label}: the name in the download is {name}.")
        else:
            result.unmatched[student_id] = _explain_mismatch(worksheet, student_id, result)
    return result


def tokenize_name(name: str) -> set[str]:
    """Return the case-folded words of `name`, for comparison in any word order."""
    name = _sanitize_name(name).casefold()
    return set(re.findall(r"[^\W\d]+", name) or name.split())


def _sanitize_name(name: str) -> str:
    """Return `name` as Moodle writes it in a download."""
    name = unicodedata.normalize("NFC", name).replace("_", " ")
    return " ".join(re.sub(r"""[\x00-\x1f\x7f&<>"`|':\\/]""", "", name).split())


def _list_group_spellings(group: str) -> list[str]:
    """Return the possible spellings of `group` in a download, the most likely first.

    Moodle HTML-escapes the name before it removes `&`, so `Ann & Bo` becomes `Ann amp; Bo`. Which
    other characters are escaped, and whether tags are stripped, depends on the site.
    """
    with_entities = re.sub(r"&(?![a-zA-Z0-9#]{1,8};)", "&amp;", group)
    without_tags = re.sub(r"<(?!\s)[^>]*>?", "", with_entities)
    escaped = [
        text.replace("<", "&lt;").replace(">", "&gt;") for text in (without_tags, with_entities)
    ]
    with_escaped_quotes = escaped[1].replace('"', "&quot;").replace("'", "&#039;")
    return [_sanitize_name(text) for text in (*escaped, with_escaped_quotes, group)]


def _infer_group_column(worksheet: GradingWorksheet, names: dict[str, str]) -> int | None:
    """Return an unrecognized column that matches more of `names` than the name column does."""
    individual_ids = {
        key for key, name in names.items() if _matches_participant(worksheet, key, name, None)
    }
    matches = {
        column: _find_candidate_groups(worksheet, column, names)
        for column in worksheet.columns.unrecognized
    }
    best = max(matches, key=lambda column: len(matches[column]), default=None)
    if best is not None and len(matches[best]) > len(individual_ids - matches[best].keys()):
        return best
    return None


def _find_candidate_groups(
    worksheet: GradingWorksheet, column: int | None, names: dict[str, str]
) -> dict[str, list[str]]:
    """Return, by student id, the groups in `column` with the most likely matching spelling."""
    groups_by_spelling: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for group in {worksheet.get_cell(key, column) for key in worksheet.rows} - {""}:
        for rank, spelling in enumerate(_list_group_spellings(group)):
            groups_by_spelling[spelling][rank].append(group)
    matches = {key: groups_by_spelling.get(_sanitize_name(name)) for key, name in names.items()}
    return {key: by_rank[min(by_rank)] for key, by_rank in matches.items() if by_rank}


def _match_groups(
    worksheet: GradingWorksheet, names: dict[str, str], column: int | None
) -> MatchResult:
    """Match the submissions that are named after a group in `column` to its members."""
    candidates = _find_candidate_groups(worksheet, column, names)
    match_counts = Counter(group for groups in candidates.values() for group in groups)
    members = defaultdict(list)
    for participant_id in worksheet.rows:
        members[worksheet.get_cell(participant_id, column)].append(participant_id)
    result = MatchResult(column, group_ids=set(candidates))
    for student_id, (group, *other_groups) in candidates.items():
        if other_groups or match_counts[group] > 1:
            result.unmatched[student_id] = (
                "two groups have this name in the zip, and the worksheet has only names; "
                "rename one in Moodle, then download and collect again"
            )
        else:
            result.participants[student_id] = members[group]
    return result


def _matches_participant(
    worksheet: GradingWorksheet, participant_id: str, name: str, group_column: int | None
) -> bool:
    """Return whether `name` is the full name or anonymous label of `participant_id`."""
    if participant_id not in worksheet.rows:
        return False
    words = tokenize_name(name)
    # Sites may add a username. Before Moodle 4.1, each member has a copy named "Group-Full Name".
    group = worksheet.get_cell(participant_id, group_column)
    group_words = tokenize_name(" ".join(_list_group_spellings(group)))
    for column in worksheet.columns.name, worksheet.columns.id:
        expected = tokenize_name(worksheet.get_cell(participant_id, column))
        if expected and expected <= words and (not group or words - expected <= group_words):
            return True
    return False


def _has_common_word(worksheet: GradingWorksheet, participant_id: str, name: str | None) -> bool:
    return bool(tokenize_name(name or "") & tokenize_name(worksheet.get_name(participant_id)))


def _explain_mismatch(worksheet: GradingWorksheet, student_id: str, result: MatchResult) -> str:
    if result.group_column is not None and not result.is_individual:
        return "no group in the worksheet has this name; download both again, and collect"
    if student_id in worksheet.rows:
        return (
            f"in the worksheet this id is {worksheet.format_participant(student_id)}; download "
            "both again, and collect. For groups, the worksheet needs its Group column"
        )
    return "not in the worksheet"
