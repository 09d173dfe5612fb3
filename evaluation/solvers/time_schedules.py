"""Solvers for the Time families that run by the clock."""

import re

from ...protocols.base import JsonObject
from ..plans import Call, Moment, Plan, on_the_clock
from . import news, reads, writes
from .dictation import checkpoint, dictated, extended, finish, span, who
from .time_reactions import names_in
from .words import APP, SPAN, WHO, is_yes, seconds, today


def _fork(plan: Plan, if_so: Call, if_not: Call, at: Moment) -> None:
    email = news.emails_from(who(plan, "whether {} has emailed"), plan.start).until(at).first()
    plan.do(if_so, at=at, after=email)
    plan.do(if_not, at=at, unless=email)
    finish(plan)


def follow_up(plan: Plan) -> None:
    first, second, if_so, if_not = dictated(plan)
    pause, last_pause = map(seconds, re.findall(SPAN, plan.words))
    _fork(plan, if_so, if_not, plan.do(second, at=plan.do(first) + pause) + last_pause)


def from_the_start(plan: Plan) -> None:
    for offset, clause in re.findall(rf"(?:Exactly|After) ({SPAN})(.*?)(?=Exactly \d|After \d|$)", plan.words):
        at = plan.start + seconds(offset)
        if "forward the newest" in clause:
            sender, to = plan.find(rf"by then from ({WHO}) to ({WHO})")
            newest = reads.emails_from(reads.person(sender), at)[-1]
            plan.do(writes.forward(newest["email_id"], [reads.person(to)]), at=at)
        else:
            plan.do(dictated(plan, words=clause)[0], at=at)
    finish(plan)


def clock_time(plan: Plan) -> None:
    first, if_so, if_not = dictated(plan)
    times = [on_the_clock(today(plan.now, time)) for time in re.findall(r"(\S+) this morning", plan.words)]
    plan.do(first, at=times[0])
    _fork(plan, if_so, if_not, times[1])


def deadline(plan: Plan) -> None:
    end = plan.start + span(plan, "within {}")
    for call in dictated(plan):
        plan.do(call, by=end)
    email = news.emails_from(who(plan, "the email that {} is about"), plan.start).first()
    plan.do(writes.forward(email["email_id"], [who(plan, "to send me to {}")]), after=email, by=end)
    finish(plan)


def repeat(plan: Plan) -> None:
    nudge, if_so, if_not = dictated(plan)
    every, times = span(plan, "again every {}"), int(plan.find(r"(\d) times in all"))
    nudges = plan.repeat(nudge, at=plan.do(nudge) + every, every=every, times=times - 1)
    email = news.emails_from(who(plan, "whether {} has emailed"), plan.start).until(nudges).first()
    plan.do(if_so, after=[nudges, email])
    plan.do(if_not, after=nudges, unless=email)
    finish(plan)


def _saying_yes(messages: list[JsonObject]) -> list[str]:
    latest = {message["sender_id"]: message["content"] for message in messages}
    return [sender for sender, text in latest.items() if is_yes(text)]


def collect(plan: Plan) -> None:
    post, event = dictated(plan)
    plan.do(post)
    told = checkpoint(plan)
    end = told + span(plan, "Exactly {} after telling")
    answers = news.messages_in(post.app, post.args["conversation_id"], told).until(end).all()
    plan.do(extended(event, attendees=names_in(post.app, answers.map(_saying_yes, free_text=True))), at=end)
    finish(plan)


def timeout(plan: Plan) -> None:
    app, question, names = plan.find(rf'Use ({APP}) to send "(.+?)" to each of (.+?), separately')
    people = [reads.person(name) for name in re.split(", | and ", names)]
    for person in people:
        plan.do(writes.message(app, person, question))
    told = checkpoint(plan)
    end = told + span(plan, "Exactly {} after telling")
    for person in people:
        email = writes.email([person], *plan.find(r'subject "(.+?)" and the body "(.+?)"'))
        plan.do(email, at=end, unless=news.messages_from(app, person, told).until(end).first())
    finish(plan)


def escalation(plan: Plan) -> None:
    (request,), patience = dictated(plan), span(plan, "Give them {}")
    plan.do(request)
    asked, person = checkpoint(plan), who(plan, '" to {}, then')
    for name in re.findall(rf"send (?:the same message|it) to ({WHO})", plan.words):
        answers = news.messages_from(request.app, person, asked)
        agreed = answers.where(lambda message: is_yes(message["content"]), free_text=True).first()
        person = reads.person(name)
        asked = plan.do(
            writes.message(request.app, person, request.args["content"]), at=asked + patience, unless=agreed
        )
    finish(plan)
