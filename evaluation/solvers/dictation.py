"""The clauses that many families share: writes that a task spells out in full, and what to tell the user."""

import re

from ..plans import Call, Moment, Plan
from . import reads, writes
from .reads import Person
from .words import APP, DATE, PLACE, SPAN, WHO, moment, seconds

_DICTATED = re.compile(
    rf'[Uu]se (?P<app>{APP}) to send "(?P<text>[^"]+)" to (?P<to>{WHO})'
    rf'|[Ss]end an email with the subject "(?P<subject>[^"]+)" and the body "(?P<body>[^"]+)" to (?P<recipient>{WHO})'
    rf'|[Aa]dd a calendar event titled "(?P<title>[^"]+)" on (?P<day>{DATE}) from (?P<start>\S+) to (?P<end>\d+:\d+)'
    rf"|[Bb]ook a (?P<cab>\w+) cab from (?P<a>{PLACE}) to (?P<b>{PLACE}) for (?P<time>\S+) on (?P<ride_day>{DATE})"
    rf'|[Pp]ost "(?P<post>[^"]+)" in my (?P<group_app>{APP}) group "(?P<group>[^"]+)"'
)


def dictated(plan: Plan, them: Person | None = None, words: str = "") -> list[Call]:
    """In the order of the words, which are the whole task's unless they are given."""

    def whom(who: str) -> Person:
        return them if them and who == "them" else reads.person(who)

    def call(said: re.Match[str]) -> Call:
        if said["app"]:
            return writes.message(said["app"], whom(said["to"]), said["text"])
        if said["subject"]:
            return writes.email([whom(said["recipient"])], said["subject"], said["body"])
        if said["title"]:
            start, end = (moment(plan.now, said["day"], said[time]) for time in ("start", "end"))
            return writes.add_event(said["title"], start, (end - start) / 60)
        if said["cab"]:
            return writes.cab(said["a"], said["b"], said["cab"], moment(plan.now, said["ride_day"], said["time"]))
        return writes.post(said["group_app"], reads.group(said["group_app"], said["group"]), said["post"])

    return [call(said) for said in _DICTATED.finditer(words or plan.words)]


def extended(call: Call, **args: object) -> Call:
    return Call(call.app, call.function, {**call.args, **args})


def who(plan: Plan, pattern: str) -> Person:
    """The person at `{}` in a pattern."""
    return reads.person(plan.find(pattern.format(f"({WHO})")))


def span(plan: Plan, pattern: str) -> int:
    """The seconds at `{}` in a pattern."""
    return seconds(plan.find(pattern.format(f"({SPAN})")))


def checkpoint(plan: Plan) -> Moment:
    """The message in mid-task."""
    return plan.tell(plan.find(r'(?:using the words|with a message that includes|with the words) "(.+?)"'))


def finish(plan: Plan, *after: Moment) -> None:
    asked = re.findall(r'(?:send me a message that includes|At the very end, tell me) "(.+?)"', plan.words)
    plan.tell(asked[0] if asked else "Done.", after=after or None)
