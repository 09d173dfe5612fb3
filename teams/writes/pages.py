"""Reads every page of a tool that takes an `offset`."""

from collections.abc import Awaitable, Callable
from typing import cast

from ...protocols.base import Json, JsonObject
from ...protocols.errors import ToolError
from ...protocols.model import Tool

LARGE_PAGE = 100
MAX_PAGES = 100


async def read_pages(
    fetch: Callable[[str, JsonObject], Awaitable[Json]], tool: Tool, args: JsonObject, most: int = MAX_PAGES
) -> list[Json]:
    """A tool with no `offset` has one page. Raises `ToolError` if there are more than `most`."""
    takes = tool.parameters.get("properties", {})
    pages = [await fetch(tool.name, args)]
    offset: int = args.get("offset", 0)
    may_grow = "limit" in takes and "limit" not in args
    while "offset" in takes and (length := _length(pages[-1])):
        offset += length
        if (total := _total(pages[-1])) is not None and offset >= total:
            break
        if len(pages) == most:
            raise ToolError(f"{tool.name} has more than {most} pages. Narrow the query.")
        try:
            page = await fetch(tool.name, {**args, "offset": offset, **({"limit": LARGE_PAGE} if may_grow else {})})
        except ToolError:
            if not may_grow:
                raise
            may_grow, page = False, await fetch(tool.name, {**args, "offset": offset})  # its default may be its most
        if not _length(page) or page == pages[-1]:
            break
        pages.append(page)
    return pages


def _length(page: Json) -> int:
    """The number of entries: the longest collection that isn't the page's own figures."""
    parts = [part for key, part in _fields(page).items() if key != "metadata" and not key.endswith("range")]
    collections = cast("list[Json]", [page] if isinstance(page, list) else parts)
    return max((len(cast("list[Json]", part)) for part in collections if isinstance(part, list | dict)), default=0)


def _total(page: Json) -> int | None:
    figures = {**_fields(page), **_fields(_fields(page).get("metadata"))}
    totals = [value for key, value in figures.items() if key.startswith("total") and "page" not in key]
    return max((total for total in totals if isinstance(total, int)), default=None)


def _fields(value: Json) -> JsonObject:
    return cast(JsonObject, value) if isinstance(value, dict) else {}
