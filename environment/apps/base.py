"""What the built-in apps share: state that is checked as it is parsed, Gaia2's dates, look-ups and paging."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

from pydantic import ConfigDict, Field, GetPydanticSchema, TypeAdapter, WithJsonSchema
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict

from ...protocols.base import JsonObject
from ...protocols.errors import ToolError
from ..app import App
from ..scenarios.scenario import AppSetup

T = TypeVar("T")

DATE_FORMAT = "%Y-%m-%d %H:%M:%S"
_LAST_SECOND = 253402300799  # of the year 9999, past which a time can't be shown


def _number_schema(*_: object) -> CoreSchema:
    """Whole numbers stay whole, as they are in Gaia2's files."""
    options: Any = [core_schema.int_schema(strict=True), core_schema.float_schema(strict=True, allow_inf_nan=False)]
    return core_schema.union_schema(options, custom_error_type="float_type")


def _time_schema(*_: object) -> CoreSchema:
    def seconds(moment: datetime) -> float:
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    options: Any = [
        core_schema.int_schema(strict=True, ge=-_LAST_SECOND // 5, le=_LAST_SECOND),
        core_schema.float_schema(strict=True, ge=-_LAST_SECOND // 5, le=_LAST_SECOND),
        core_schema.no_info_after_validator_function(seconds, core_schema.datetime_schema()),
    ]
    message = "should be Unix seconds or a time such as '2024-10-15 09:00:00'"
    return core_schema.union_schema(
        options, mode="left_to_right", custom_error_type="time", custom_error_message=message
    )


def shown_as(kind: str, description: str = "") -> WithJsonSchema:
    """How a result's schema gives a field, where its type doesn't say enough."""
    return WithJsonSchema({"type": kind, **({"description": description} if description else {})}, mode="serialization")


Number: TypeAlias = Annotated[float, GetPydanticSchema(_number_schema), shown_as("number")]
Time: TypeAlias = Annotated[float, GetPydanticSchema(_time_schema), shown_as("number", "Unix seconds")]

# Fields that a scenario may leave out. An id that is left out is filled in when the app starts.
Id: TypeAlias = Annotated[str, Field(default="")]
Text: TypeAlias = Annotated[str | None, Field(default="")]
Maybe: TypeAlias = Annotated[T | None, Field(default=None)]
ListOf: TypeAlias = Annotated[list[T], Field(default_factory=list)]
MapOf: TypeAlias = Annotated[dict[str, T], Field(default_factory=dict)]


class Stored(TypedDict):
    """The base of stored records, which are plain dicts at run time."""


Stored.__pydantic_config__ = ConfigDict(extra="forbid")  # pyright: ignore[reportAttributeAccessIssue]


@cache
def adapter(record: type) -> TypeAdapter[Any]:
    return TypeAdapter(record)


class GaiaApp(App):
    """A built-in app. All its data is in `state`, shaped like Gaia2's `app_state`."""

    state_type: ClassVar[type] = Stored
    state: Any
    fork_state: ClassVar[Callable[..., Any]]
    """A large app defines this, and is parsed once for all episodes. It copies whatever the app may change."""

    def load(self, setup: AppSetup) -> None:
        cls = type(self)
        if "fork_state" not in vars(cls):  # not even inherited: a subclass may change what its base class shares
            self.state = cls.parse_state(setup.state)
        else:
            if cls not in setup.parsed:
                setup.parsed[cls] = cls.parse_state(setup.state)
            self.state = cls.fork_state(setup.parsed[cls])
        self.complete()

    @classmethod
    def parse_state(cls, state: bytes) -> Any:
        return adapter(cls.state_type).validate_json(b"{}" if state == b"null" else state)

    def complete(self) -> None:
        """Fill in what a starting state may leave out, and check what types can't."""

    def dump(self) -> JsonObject:
        return self.state

    @classmethod
    def note_on(cls, state: bytes) -> str:
        """What to add to the app's description, given its unparsed state."""
        return ""


def parse_time(text: str, argument: str) -> float:
    try:
        return datetime.strptime(text, DATE_FORMAT).replace(tzinfo=UTC).timestamp()
    except ValueError:
        message = f"'{argument}' must be a real UTC time written YYYY-MM-DD HH:MM:SS, not '{text[:40]}'."
        raise ToolError(message, kind="invalid") from None


def format_time(seconds: float, pattern: str = DATE_FORMAT) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(pattern)


def find(records: Mapping[str, T], key: str, noun: str, hint: str) -> T:
    if key not in records:
        raise ToolError(f"No {noun} has the id '{key}'. {hint}")
    return records[key]


def mentions(query: str, *texts: str | None) -> bool:
    """Whether any text contains the query, which is already in lower case."""
    return any(text is not None and query in text.lower() for text in texts)


class PageRange(TypedDict):
    range: Annotated[list[int], Field(description="this page's offset, and the next one's")]
    total: int


def page_range(offset: int, limit: int, total: int) -> PageRange:
    return {"range": [offset, min(offset + limit, total)], "total": total}


def check_offset(offset: int, total: int) -> None:
    if not 0 <= offset <= total:
        raise ToolError(f"'offset' must be from 0 to {total}, the number of entries, not {offset}.")
