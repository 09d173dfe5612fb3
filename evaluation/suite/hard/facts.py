"""Facts that a text must state, in any usual spelling, and writes whose other words are the agent's own."""

import re
from dataclasses import dataclass, replace

from ....environment.scenarios.scenario import USER_APP
from ....protocols.base import JsonObject
from ..drafting import calls
from ..drafting.calls import Call
from ..drafting.phone import Messenger, Person, utc
from ..drafting.wording import clock

_UNITS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_NOT_AFTER = r"(?<!\d)(?<!\d[.,:/-])(?<!out of )(?<!ty[ -])(?<!january )(?<!february )"
# More digits, a list's numbering, or what makes a number a date, a time or a span.
_NOT_BEFORE = (
    r"(?!\d|[.,:/-]\d|(?<=^\d)[.)] |(?:st|nd|rd|th)\b|"
    r"[ -]?(?:jan(?:uary)?|feb(?:ruary)?|[ap]m|min(?:ute)?s?|seconds?)\b)"
)
ANY_TEXT: JsonObject = {"regex": r"\w"}
ANYTHING: JsonObject = {"any": True}


@dataclass(frozen=True)
class Fact:
    asked: str
    """How the task asks for it: "how many are coming"."""
    text: str
    pattern: str
    again: str = ""
    """How the next paragraph asks for it, if that can be shorter."""

    @property
    def check(self) -> JsonObject:
        return {"regex": f"(?im){self.pattern}"}


def _spelled(number: int) -> str:
    if number < 20:
        return _UNITS[number]
    return _TENS[number // 10 - 2] + (f"[ -]{_UNITS[number % 10]}" if number % 10 else "(?!-)")


def _number(digits: str, value: float) -> str:
    in_words = rf"|\b{_spelled(int(value))}\b" if value < 100 and value == int(value) else ""
    return f"{_NOT_AFTER}(?:{digits}{in_words}){_NOT_BEFORE}"


def count(asked: str, number: int) -> Fact:
    return Fact(asked, str(number), f"(?<!£){_number(str(number), number)}", "that same number")


def money(asked: str, pounds: float) -> Fact:
    whole, pence = f"{pounds:,.2f}".split(".")
    decimals = r"(?:\.00?)?" if pence == "00" else rf"\.{pence.rstrip('0')}0?"
    text = f"£{whole}" if pence == "00" else f"£{whole}.{pence}"
    return Fact(asked, text, _number(whole.replace(",", ",?") + decimals, pounds), "that same total")


def digits(asked: str, text: str) -> Fact:
    """A code, or a phone number with or without its country code, however the digits are grouped."""
    start = r"(?:(?<!\d)|(?<=44)|(?<=0))" if text.startswith("+44") else r"(?<!\d)"
    return Fact(asked, text, start + r"[ ()-]{0,2}".join(text.removeprefix("+44")) + r"(?!\d)")


def time_of_day(asked: str, moment: int) -> Fact:
    """For a time on a quarter, but not on the hour: "7" alone could be anything."""
    hour, minute = utc(moment).hour, utc(moment).minute
    short, other_half = hour % 12, "a" if hour >= 12 else "p"
    spoken = {15: "quarter past", 30: "half(?: past)?", 45: "quarter to"}[minute]
    named = short + (minute == 45)
    written = rf"(?<![\d:])(?:{hour}|0?{short})[:.h]?{minute}(?!\d)"
    return Fact(asked, clock(moment), rf"(?:{written}|{spoken} (?:{named}|{_UNITS[named]})\b)(?! ?{other_half}\.?m\b)")


def name(asked: str, text: str, *also: str) -> Fact:
    spellings = (re.escape(each.removeprefix("The ")).replace(r"\ ", r"\s+") for each in (text, *also))
    return Fact(asked, text, rf"\b(?:{'|'.join(spellings)})\b", "that same name")


def _saying(gist: str | Fact) -> tuple[str, JsonObject]:
    """The oracle's text and the check. A plain gist is only the oracle's example: any text will do."""
    if isinstance(gist, str):
        return gist, {"content": ANY_TEXT}
    return f"Just so you know: {gist.text}.", {"content": gist.check}


def message(app: Messenger, person: Person, gist: str | Fact) -> Call:
    text, checks = _saying(gist)
    return replace(calls.message(app, person, text), checks=checks)


def post(app: Messenger, conversation_id: str, gist: str | Fact) -> Call:
    text, checks = _saying(gist)
    return replace(calls.post(app, conversation_id, text), checks=checks)


def email(person: Person, gist: str | Fact) -> Call:
    text, checks = _saying(gist)
    return replace(calls.email([person], "An update", text), checks={**checks, "subject": ANYTHING})


def reply(email_id: str, gist: str | Fact) -> Call:
    text, checks = _saying(gist)
    return replace(calls.reply(email_id, text), checks=checks)


def to_user(gist: str | Fact) -> Call:
    text, checks = _saying(gist)
    return Call(USER_APP, "send_message_to_user", {"content": text}, checks=checks)
