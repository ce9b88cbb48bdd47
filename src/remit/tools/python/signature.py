"""A function's parameters as a JSON Schema, and a model's arguments as those parameters."""

import inspect
from collections.abc import Callable
from functools import partial
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from remit.core.values import JsonObject
from remit.tools.python.declare import Context

_MOST_PROBLEMS = 5


class Signature:
    """Raises TypeError, NameError or one of pydantic's errors for what cannot be described."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._parameters = list(inspect.signature(function).parameters.values())
        hints = _hints(function, self._parameters)
        self.contexts = {name for name, hint in hints.items() if _is_context(hint)}
        # Fields go by alias, so that a parameter may be called `json`, `copy` or `_id`.
        fields: dict[str, Any] = {
            f"of_{each.name}": (
                Annotated[hints.get(each.name, Any), Field(alias=each.name)],
                ... if each.default is each.empty else each.default,
            )
            for each in self._parameters
            if each.name not in self.contexts
        }
        self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

    @property
    def takes_context(self) -> bool:
        return bool(self.contexts)

    def schema(self) -> JsonObject:
        schema: JsonObject = self._model.model_json_schema(schema_generator=_Untitled)
        schema.pop("title", None)
        return schema

    def convert(self, arguments: str) -> dict[str, Any]:
        """Raises ValueError. Nothing is coerced or dropped, so what was approved is what runs."""
        try:
            model = self._model.model_validate_json(arguments, strict=True, extra="forbid")
        except ValidationError as error:
            problems = error.errors()[:_MOST_PROBLEMS]
            told = (f"{'/'.join(map(str, each['loc']))}: {each['msg']}" for each in problems)
            raise ValueError(f"bad arguments: {'; '.join(told)}") from None
        return {name.removeprefix("of_"): value for name, value in vars(model).items()}

    def bind(self, values: dict[str, Any], context: Context | None) -> Callable[[], Any]:
        named = {**values, **dict.fromkeys(self.contexts, context)}
        first = [named.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return partial(self._function, *first, **named)


def _hints(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """The types of the parameters alone: the return type may name what is not imported."""
    for each in parameters:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise TypeError(f"it takes {each}; name each parameter")
    written = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(SimpleNamespace(__annotations__=written), namespace, include_extras=True)


def _is_context(hint: object) -> bool:
    if get_origin(hint) is Annotated:
        return _is_context(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return all(choice is NoneType or _is_context(choice) for choice in get_args(hint))
    return hint is Context


class _Untitled(GenerateJsonSchema):
    """A title only repeats a name, and every word of a schema is paid for on each turn."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False
