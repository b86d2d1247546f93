"""Converts the marking dataclasses to and from JSON, with pydantic.

The JSON keys are stored in the gradebook and in browser storage, so a renamed field must keep its
previous name as an alias.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, with_config

type JsonObject = dict[str, Any]

# Class decorator that makes an unknown JSON key a validation error.
schema = with_config(ConfigDict(extra="forbid"))
_get_adapter: Callable[[type], TypeAdapter] = cache(TypeAdapter)


def from_json[T](schema_type: type[T], data: object) -> T:
    """Validate the decoded JSON `data` and return it as a `schema_type`.

    Raises:
        pydantic.ValidationError: `data` does not match the schema.
    """
    return _get_adapter(schema_type).validate_python(data)


def to_json(instance: object) -> JsonObject:
    """Return the dataclass `instance` as a dictionary whose keys are the field aliases."""
    return _get_adapter(type(instance)).dump_python(instance, by_alias=True)
