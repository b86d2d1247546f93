"""Schemas of the JSON columns of the `gdlab_grading` table. Aliases are the stored keys."""

import json
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter
from pydantic.dataclasses import dataclass
from sqlalchemy import JSON, Dialect, TypeDecorator

from ..results import AnswerOutcome


@dataclass(frozen=True, config=ConfigDict(validate_by_name=True))
class AnswerVersion:
    """Identifies a graded answer, to detect that it changed after it was graded manually."""

    answer_digest: Annotated[str, Field(alias="text")]
    submission_digest: Annotated[str, Field(alias="files")]
    max_points: float
    # If the manual grade needs review: the `key` of the version that it was given to.
    manually_graded_key: Annotated[str | None, Field(alias="marked")] = None
    marked_answer: str | None = None  # The answer text of the `manually_graded_key` version.

    @property
    def key(self) -> str:
        """The answer digest and maximum points. If either changes, a manual grade needs review."""
        return f"{self.answer_digest}/{self.max_points}"


class PydanticJsonType[T](TypeDecorator[T]):
    """A JSON column type that pydantic converts to and from `value_type`.

    The `json` module encodes and decodes the text. pydantic's own JSON codec rejects lone
    surrogates, which filenames and students' error messages can contain.
    """

    impl = JSON
    cache_ok = True

    def __init__(self, value_type: Any, exclude_defaults: bool = False) -> None:
        super().__init__()
        self.value_type, self.exclude_defaults = value_type, exclude_defaults
        self._adapter: TypeAdapter[T] = TypeAdapter(value_type)

    def parse_text(self, text: str) -> T:
        """Convert the `text` of a column that was selected without decoding."""
        return self._adapter.validate_python(json.loads(text))

    def process_result_value(self, value: Any, dialect: Dialect) -> T:
        return self._adapter.validate_python(value)

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return self._adapter.dump_python(
            value, by_alias=True, exclude_defaults=self.exclude_defaults
        )


# `OUTCOMES` and `VERSIONS` are keyed by exercise name. `OUTCOMES` omits default values, because
# most fields of an outcome have their default.
OUTCOMES = PydanticJsonType[dict[str, AnswerOutcome]](
    dict[str, AnswerOutcome], exclude_defaults=True
)
VERSIONS = PydanticJsonType[dict[str, AnswerVersion]](dict[str, AnswerVersion])
MESSAGES = PydanticJsonType[list[str]](list[str])
# Late penalties, by submitted notebook id. An int from a late policy is stored as an int.
PENALTIES = PydanticJsonType[dict[str, float] | None](dict[str, int | float] | None)
