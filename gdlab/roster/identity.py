"""Joins one person's submissions across assignments. Ambiguous submissions are not joined.

Canvas, the exchange and the drop directory give a student one id. Moodle assigns a new id in each
assignment, and only that assignment's worksheet maps the id to a person.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..course.assignment import Assignment
from ..lms.csv_files import find_column
from ..lms.moodle_identity import match_submissions, tokenize_name
from ..lms.moodle_roster import has_moodle_submissions, load_stored_worksheet, load_submission_names
from ..lms.moodle_worksheet import GradingWorksheet
from ..submissions.history import load_history
from ..submissions.upload_names import CANVAS, MOODLE

_FALLBACK_KEY_TITLES = "ID number", "Username"  # Unique per person, like the email address.


@dataclass
class StudentIdentity:
    identity_key: str  # The join key: a student id, an email address or a name.
    name: str = ""
    ids: dict[str, str] = field(default_factory=dict)  # The student id, by assignment name.
    unresolved_reason: str = ""  # Non-empty if the submission could not be joined to any other.


class IdentityResolver:
    def __init__(self, assignments: list[Assignment]) -> None:
        self._assignments = assignments

    def find_person(self, assignment: Assignment, student_id: str) -> StudentIdentity:
        """Return the owner of a submission. A group submission is joined to no other."""
        owners = self._owners.get((assignment.name, student_id), [])
        if len(owners) == 1:
            return owners[0]
        return StudentIdentity(student_id, ids={assignment.name: student_id})

    @cached_property
    def identities(self) -> list[StudentIdentity]:
        """The joined identities, followed by one for each unresolved submission."""
        joined: dict[tuple[str, str], StudentIdentity] = {}
        unresolved = []
        for assignment in self._assignments:
            submitters = list(self._iter_submitters(assignment))
            key_counts = Counter((namespace, item.identity_key) for namespace, item in submitters)
            for namespace, person in submitters:
                key = namespace, person.identity_key
                if not person.unresolved_reason and key_counts[key] > 1:
                    person.unresolved_reason = "another submission matches the same person"
                if person.unresolved_reason:
                    unresolved.append(person)
                    continue
                existing = joined.setdefault(key, person)
                existing.ids |= person.ids
                existing.name = person.name or existing.name
        return [*joined.values(), *unresolved]

    @cached_property
    def _owners(self) -> dict[tuple[str, str], list[StudentIdentity]]:
        """The owners of each submission, by assignment name and student id."""
        owners = defaultdict(list)
        for person in self.identities:
            for submission_key in person.ids.items():
                owners[submission_key].append(person)
        return owners

    def _iter_submitters(self, assignment: Assignment) -> Iterator[tuple[str, StudentIdentity]]:
        """Yield the namespace of `identity_key` and the identity of each submission owner."""
        worksheet = self._worksheets.get(assignment.name)
        members = {}
        if worksheet:
            members = match_submissions(worksheet, load_submission_names(assignment)).participants
        for student_id in assignment.list_student_ids():
            attempt = load_history(assignment, student_id).latest_platform_attempt
            platform, name = (attempt.origin, attempt.name) if attempt else ("", "")
            person = StudentIdentity(student_id, name, {assignment.name: student_id})
            if student_id in members:
                for participant_id in members[student_id]:
                    yield (
                        MOODLE,
                        self._make_participant_identity(
                            assignment.name, participant_id, student_id
                        ),
                    )
            elif platform == MOODLE and not worksheet and (key := self._find_key_by_name(name)):
                person.identity_key = key
                yield MOODLE, person
            else:
                if (
                    platform == MOODLE
                    or not platform
                    and student_id.isdecimal()
                    and self._uses_moodle
                ):
                    person.unresolved_reason = f"no worksheet of {assignment.name} identifies it"
                elif platform == CANVAS and student_id.startswith("anon_"):
                    person.unresolved_reason = "it is anonymous"
                yield "id", person

    def _make_participant_identity(
        self, assignment_name: str, participant_id: str, student_id: str
    ) -> StudentIdentity:
        name = self._worksheets[assignment_name].get_name(participant_id)
        key = self._identity_keys[assignment_name][participant_id]
        if key and key not in self._ambiguous_keys:
            return StudentIdentity(key, name, {assignment_name: student_id})
        reason = "the worksheets do not identify this person uniquely"
        return StudentIdentity(student_id, name, {assignment_name: student_id}, reason)

    def _find_key_by_name(self, name: str) -> str:
        """Return the identity key for `name` in the worksheets, or "" unless it is unambiguous."""
        keys = self._keys_by_name.get(frozenset(tokenize_name(name)), set())
        return min(keys) if len(keys) == 1 and keys.isdisjoint(self._ambiguous_keys) else ""

    @cached_property
    def _keys_by_name(self) -> dict[frozenset[str], set[str]]:
        keys = defaultdict(set)
        for name_words, key in self._participants:
            keys[name_words].add(key)
        return keys

    @cached_property
    def _participants(self) -> list[tuple[frozenset[str], str]]:
        """The words of the name, and the identity key, in each row of each worksheet."""
        return [
            (frozenset(tokenize_name(worksheet.get_name(participant_id))), key)
            for assignment_name, worksheet in self._worksheets.items()
            for participant_id, key in self._identity_keys[assignment_name].items()
        ]

    @cached_property
    def _ambiguous_keys(self) -> set[str]:
        """The identity keys that repeat in one worksheet, or have names with no common word."""
        ambiguous = {
            key
            for keys in self._identity_keys.values()
            for key, count in Counter(keys.values()).items()
            if count > 1
        }
        words_by_key: dict[str, frozenset[str]] = {}
        for name_words, key in self._participants:
            if words_by_key.setdefault(key, name_words).isdisjoint(name_words):
                ambiguous.add(key)
        return ambiguous

    @cached_property
    def _identity_keys(self) -> dict[str, dict[str, str]]:
        """The identity keys, by assignment name and participant id.

        The key is the first of email, ID number, username and name that every non-anonymous
        worksheet has.
        """
        columns = {name: _find_key_columns(sheet) for name, sheet in self._worksheets.items()}
        non_anonymous = [indices for indices in columns.values() if indices["name"] is not None]
        kinds = "email", *_FALLBACK_KEY_TITLES, "name"
        kind = next(kind for kind in kinds if all(item[kind] is not None for item in non_anonymous))
        return {
            name: {
                key: worksheet.get_cell(key, columns[name][kind]).lower() for key in worksheet.rows
            }
            for name, worksheet in self._worksheets.items()
        }

    @cached_property
    def _worksheets(self) -> dict[str, GradingWorksheet]:
        stored = {item.name: load_stored_worksheet(item) for item in self._assignments}
        return {name: worksheet for name, worksheet in stored.items() if worksheet}

    @cached_property
    def _uses_moodle(self) -> bool:
        return bool(self._worksheets) or any(map(has_moodle_submissions, self._assignments))


def _find_key_columns(worksheet: GradingWorksheet) -> dict[str, int | None]:
    """Return the possible key columns. The email column is detected by content, in any language."""
    email_columns = (
        column
        for column in worksheet.columns.unrecognized
        if 2 * sum("@" in row[column] for row in worksheet.rows.values()) > len(worksheet.rows)
    )
    by_title = {title: find_column(worksheet.header, title) for title in _FALLBACK_KEY_TITLES}
    return {"email": next(email_columns, None), **by_title, "name": worksheet.columns.name}
