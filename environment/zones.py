"""Time zones by name."""

from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from ..protocols.errors import InputError


def find_timezone(zone: str | tzinfo | None) -> tzinfo:
    """A zone by its IANA name, or this machine's."""
    if isinstance(zone, tzinfo):
        return zone
    try:
        if zone is not None:
            return UTC if zone.upper() == "UTC" else ZoneInfo(zone)
        import tzlocal

        return tzlocal.get_localzone()
    except (KeyError, ValueError, OSError):
        problem = "This machine's time zone can't be told" if zone is None else f"'{zone}' is no time zone"
        raise InputError(f"{problem}. Give an IANA name such as Europe/Paris.") from None
