"""Settings are pydantic models. Each field is a recipe key and a flag of the same name."""

import argparse
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from densejudge.errors import UserError


class RetiredKey(NamedTuple):
    """A key that stored runs may have, and that training no longer takes."""

    unused: Any  # the value that a stored recipe has if it made no use of the key
    remedy: str  # the step to take instead, as whole sentences


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )
    # A retired key stays a field if old checkpoints need it to load. Otherwise it is ignored.
    retired_keys: ClassVar[Mapping[str, RetiredKey]] = {}

    @classmethod
    def checked(cls, values: Mapping[str, Any], where: Mapping[str, str] = {}) -> Self:
        """These values as settings. `where` names the file of each that is not from a flag."""
        ignored = cls.retired_keys.keys() - cls.model_fields.keys()
        given = {k: _as_meant(value, cls, k) for k, value in values.items() if k not in ignored}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            raise bad_value(key, values.get(key), error, where) from None

    @classmethod
    def taken_from(cls, values: Mapping[str, Any], where: Mapping[str, str] = {}) -> Self:
        """The part of a recipe, or of parsed flags, that this class owns."""
        return cls.checked({k: v for k, v in values.items() if k in cls.model_fields}, where)

    @classmethod
    def refuse_retired(cls, values: Mapping[str, Any], where: Mapping[str, str] = {}) -> None:
        """Training calls this. Loading does not, so a stored run that used such a key opens."""
        for key, (unused, remedy) in cls.retired_keys.items():
            if key in values and not _means(values[key], unused):
                raise UserError(f"{_place(key, where)} can no longer be trained with. {remedy}")

    @classmethod
    def add_flags(cls, parser: argparse.ArgumentParser, heading: str | None = None) -> None:
        """With a heading, --help lists them under it, after the command's other flags."""
        group = parser.add_argument_group(heading) if heading else parser
        for key, field in cls.model_fields.items():
            add_flag(group, key, field.annotation, field.description)


def add_flag(
    parser: argparse._ActionsContainer, key: str, annotation: Any, help: str | None
) -> None:
    """A flag that is absent from the parsed result unless it was given.

    Its value stays text, so that pydantic checks a flag and a recipe's key in the same way.
    """
    options: dict[str, Any] = {"metavar": "V"}
    if get_origin(annotation) is list:
        options |= {"nargs": "+", "action": "extend"}
    elif bool in (annotation, *get_args(annotation)):
        options = {"nargs": "?", "const": True, "metavar": "true|false"}
    help = help and help.replace("%", "%%")
    parser.add_argument(f"--{key}", default=argparse.SUPPRESS, help=help, **options)


def bad_value(key: str, value: Any, error: ValidationError, where: Mapping[str, str]) -> UserError:
    first = error.errors()[0]
    if first["type"] == "missing":
        return UserError(f"{key} is not set. Give it in the recipe, or as --{key}.")
    # YAML has already made 7 of 007, so turning it back into text could name another folder.
    unquoted = first["type"] == "string_type" and isinstance(first["input"], int | float)
    remedy = " Put quotes around it." if unquoted else ""
    return UserError(f"{_place(key, where)} is {value!r}. {first['msg']}.{remedy}")


def means_none(value: Any, annotation: Any) -> bool:
    optional = type(None) in get_args(annotation)
    return optional and isinstance(value, str) and value.lower() in ("none", "null")


def _place(key: str, where: Mapping[str, str]) -> str:
    return f"{where[key]}: {key}" if key in where else f"--{key}"


def _means(given: Any, value: Any) -> bool:
    """Whether what was typed, such as "false" or "0", stands for this value."""
    if value is None:
        return given is None or means_none(given, str | None)
    try:
        return bool(TypeAdapter(type(value)).validate_python(given) == value)
    except ValidationError:
        return False


def _as_meant(value: Any, settings: type[Settings], key: str) -> Any:
    annotation = settings.model_fields[key].annotation if key in settings.model_fields else None
    if get_origin(annotation) is list and isinstance(value, str | int):
        return [value]
    if get_origin(annotation) is Literal and isinstance(value, str):
        return next((word for word in get_args(annotation) if word == value.lower()), value)
    return None if means_none(value, annotation) else value
