"""Waiting for one answer: with reminders, with others to ask, or until the updates stop."""

import re

from ....protocols.base import JsonObject
from ...plans import Value, compute
from ...plans.values import the
from .. import news, reads, writes
from ..words import is_yes, today
from .reading import TIME, Reading, Roster

_MOST_NUDGES = 8


def chase(r: Reading) -> None:
    holder, app, plan = r.person("[Aa]sk {} on"), r.app, r.plan
    question = writes.message(app, holder, "Could you send me the code, please?")
    if "let me know" in r.paragraph:
        r.find_occasion()
        plan.do(question)
        r.when = asked = plan.tell("I have asked for the code.")
    else:
        asked = r.do(question)
    with_code = news.messages_from(app, holder, r.when).where(
        lambda message: re.search(r"\d{4}", message["content"]), free_text=True
    )
    r.when = answer = with_code.first()
    nudge = writes.message(app, holder, "Have you found the code?")
    plan.repeat(nudge, at=asked + 60, every=60, times=_MOST_NUDGES, unless=answer)
    r.facts["the code"] = answer["content"].map(lambda text: the(re.findall(r"\d{4}", text)), free_text=True)


def ask_around(r: Reading) -> None:
    app, plan, wait = r.app, r.plan, r.span("agreed {}")
    first, second, third = r.person("Ask {} on"), r.person("ask {} there"), r.person("after that, ask {}")
    question = f"Could you {r.find('I need somebody to ([^.]+)')}?"
    plan.do(writes.message(app, first, question))
    told = plan.tell("I have asked.")
    ids = compute(list, [person.id_in(app) for person in (first, second, third)])
    answers = news.messages(app, told).where(lambda message, ids: message["sender_id"] in ids, ids)
    r.when = agreed = answers.where(lambda message: is_yes(message["content"]), free_text=True).first()
    asked = plan.do(writes.message(app, second, question), at=told + wait, unless=agreed)
    plan.do(writes.message(app, third, question), at=asked + r.span("has {} after that"), unless=agreed)
    candidates = Roster(compute(list, [person.name for person in (first, second, third)]))
    r.choose(candidates, candidates.translate([agreed["sender_id"]], ids, candidates.names))
    r.facts["name of whoever"] = r.crowd.names[0]
    r.facts["home address"] = reads.user().card["address"]


def names_a_time(email: JsonObject) -> bool:
    return bool(re.search(TIME, email["content"]))


def take_new_start(r: Reading, email: Value) -> None:
    time = email["content"].map(lambda text: the(re.findall(TIME, text)), free_text=True)
    r.start, r.facts["new start time"] = r.start.map(today, time), time


def settle(r: Reading) -> None:
    r.find_occasion()
    plan, copied = r.plan, r.person("emails to {}")
    updates = news.emails_from(r.person("^{}"), plan.start).where(names_a_time, free_text=True)
    # A loop with no steps, so that the silence counts from each email and not from its forwarding.
    with plan.on_each(updates, quiet=r.span()):
        pass
    r.when, heard = plan.last, plan.last_items
    with plan.on_each(updates.until(r.when)) as update:
        plan.do(writes.forward(update["email_id"], [copied]))
    take_new_start(r, heard[-1])


MECHANISMS = (chase, ask_around, settle)
