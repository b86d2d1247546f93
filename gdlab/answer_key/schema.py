"""The schema of a key file, as docs/checks.md documents it."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from gdlab_runtime.checks.diagnostics import MESSAGES

from ..exceptions import CourseError

DEFAULT_RTOL = 1e-6


def _require(predicate: Callable[[Any], object], requirement: str) -> BeforeValidator:
    """Return a validator that reports `requirement` for a value that fails `predicate`."""

    def validate(value: object) -> object:
        if not predicate(value):
            raise ValueError(requirement)
        return value

    return BeforeValidator(validate)


def _is_nonblank(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_replacement_table(value: object) -> bool:
    if not isinstance(value, dict) or not value:
        return False
    return all(_is_nonblank(old) and isinstance(new, str) for old, new in value.items())


_NAME_PATTERN = re.compile(r"[a-z0-9]+(?:[-_][a-z0-9]+)*")
_EDIT_SYNTAX = 'is invalid: write each edit as edit."old text" = "new text"'
_DIAGNOSES = f"must be named after one of: {', '.join(MESSAGES)}"
_COLLAPSE_WHITESPACE = AfterValidator(lambda text: " ".join(text.split()))

type Name = Annotated[
    str, _require(_NAME_PATTERN.fullmatch, "must be named in lower-case words joined by hyphens")
]
type Diagnosis = Annotated[str, _require(lambda name: name in MESSAGES, _DIAGNOSES)]
type NonBlank = Annotated[str, _require(_is_nonblank, "must be a non-empty string")]
type Message = Annotated[NonBlank, _COLLAPSE_WHITESPACE]
type Hint = Annotated[str, _COLLAPSE_WHITESPACE]
type Replacements = Annotated[dict[str, str], _require(_is_replacement_table, _EDIT_SYNTAX)]
type OneOrMany[T] = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


class _TomlTable(BaseModel, strict=True):
    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, table: object) -> object:
        """Reject an unknown key with a message that lists the valid ones."""
        if not isinstance(table, dict):
            raise ValueError(f"must be a table with its own [header], not {table!r}")
        for key in table:
            if key not in cls.model_fields:
                raise ValueError(
                    f"is invalid: `{key}` is not one of: {', '.join(cls.model_fields)}"
                )
        return table


class EdgeTable(_TomlTable):
    """`[edge.<name>]`: an additional test case, whose `inputs` run after the main ones."""

    message: Message
    inputs: NonBlank


class MutationTable(_TomlTable):
    """`[mistake.<name>]`. Each item of `edit` and of `body` is an alternative implementation."""

    message: Message
    edit: OneOrMany[Replacements] = []
    body: OneOrMany[NonBlank] = []

    @model_validator(mode="after")
    def _require_edit_or_body(self) -> Self:
        if not self.edit and not self.body:
            raise ValueError("has no `edit` and no `body`")
        return self


class VariantTable(MutationTable):
    """`[variant.<name>]`. Variants with the same `group` are mutually exclusive."""

    group: str | None = None


class KeyOptions(_TomlTable):
    """The options for which an exercise's key file overrides its shared files."""

    draws: PositiveInt = 2
    rtol: PositiveFloat = DEFAULT_RTOL
    atol: PositiveFloat = 1e-9
    overflow: str = ""
    choice: bool | None = None  # None infers it from the solution.
    may_change: list[str] = []
    must_stop: bool = False  # Whether a generator must stop where the solution does.
    hint: Hint = ""


class KeyTable(KeyOptions):
    """The top-level table of an exercise's key file, or of a shared file."""

    use: list[str] = []
    inputs: str = ""
    hints: dict[Diagnosis, Hint] = {}
    edge: dict[Name, EdgeTable] = {}
    variant: dict[Name, VariantTable] = {}
    mistake: dict[Name, MutationTable] = {}
    method: dict[str, object] = {}  # `gdlab.release.custom_solvers` validates it.


def load_key_table(path: Path, missing_reason: str) -> KeyTable:
    """Parse the TOML file at `path`. Raise `CourseError` if it is missing or invalid.

    Args:
        missing_reason: A sentence for the error message, which says why the file is required.
    """
    try:
        return KeyTable.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except FileNotFoundError:
        raise CourseError(f"{path} is missing. {missing_reason}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise CourseError(f"{path} is not valid TOML in UTF-8: {error}") from None
    except ValidationError as error:
        raise CourseError(f"{path}: {_describe_first_error(error)}.") from None


def _describe_first_error(validation_error: ValidationError) -> str:
    """Return a description of the first error that names its dotted TOML key."""
    error = validation_error.errors()[0]
    keys = [key for key in error["loc"] if isinstance(key, str) and key != "[key]"]
    match error["type"]:
        case "missing":
            description = f"has no `{keys.pop()}`"
        case "value_error":
            description = str(error["ctx"]["error"])
        case "greater_than":
            description = f"must be above 0, not {error['input']!r}"
        case _:
            description = f"{error['msg'].replace('Input should', 'must')}, not {error['input']!r}"
    return f"`{'.'.join(keys)}` {description}" if keys else f"the file {description}"
