"""Solvers for the Time families in which something that happens sets the clock going."""

import re

from ...protocols.base import JsonObject
from ..plans import Plan, Value
from . import news, reads, writes
from .dictation import checkpoint, dictated, extended, finish, span, who
from .words import APP, COLOUR, DATE, PRODUCT, WHO, is_yes, moment, today


def each_email(plan: Plan) -> None:
    end = plan.start + span(plan, "For the next {}")
    emails = news.emails_from(who(plan, "arrives from {}"), plan.start).until(end)
    with plan.on_each(emails) as email:
        if "forward it" in plan.words:
            plan.do(writes.forward(email["email_id"], [who(plan, "forward it to {}")]))
        else:
            plan.do(writes.reply(email["email_id"], plan.find(r'reply to it with "(.+?)"')))
    plan.tell(plan.last_items.map(len), at=end)


def report_then_act(plan: Plan) -> None:
    question, follow_up = dictated(plan)
    title, date, minutes = plan.find(rf'titled "(.+?)" on ({DATE}), starting at .*? lasting (\d+) minutes')
    plan.do(question)
    answer = news.emails_from(who(plan, r'start\?" to {}'), checkpoint(plan), replies=True).first()
    now = plan.now
    start = answer["content"].map(
        lambda text: moment(now, date, re.findall(r"(?:start at|settled on) (\d+:\d+)", text)[0]), free_text=True
    )
    added = plan.do(writes.add_event(title, start, int(minutes)), at=answer)
    plan.do(follow_up, at=added + span(plan, "{} after adding it"))
    finish(plan)


def names_in(app: str, user_ids: Value) -> Value:
    return user_ids.each(lambda user_id: reads.with_user_id(app, user_id).name)


def quorum(plan: Plan) -> None:
    post, event = dictated(plan)
    plan.do(post)
    answers = news.messages_in(post.app, post.args["conversation_id"], checkpoint(plan))
    yeses = answers.where(lambda message: is_yes(message["content"]), free_text=True).distinct("sender_id")
    reached = yeses.nth(int(plan.find(r"that (\d) different people")))
    senders = reached.so_far.map(lambda messages: [message["sender_id"] for message in messages])
    plan.do(extended(event, attendees=names_in(post.app, senders)), at=reached)
    finish(plan)


def overlapping_timers(plan: Plan) -> None:
    app, text = plan.find(rf'use ({APP}) to send "(.+?)" to whoever')
    with plan.on_each(news.added_events(plan.start).until(plan.start + span(plan, "during the next {}"))) as added:
        host = reads.named(added["title"].map(lambda title: title.partition(":")[0].removeprefix("Event created by ")))
        plan.do(writes.message(app, host, text), at=added + span(plan, "wait until {} after"))
    finish(plan)


def cancelled_cab(plan: Plan) -> None:
    first, *notices = dictated(plan)
    booking, told = plan.do(first), checkpoint(plan)
    time = first.args["ride_time"][:11] + plan.find(r"same route and day at (\d+:\d+)") + ":00"
    cancelled = news.ride_cancelled(booking, told, told + span(plan, "cancels within {}"))
    plan.in_order(extended(first, service_type="Van", ride_time=time), *notices, at=cancelled)
    finish(plan)


def _quantity(text: str) -> int:
    return 2 + ("two", "three", "four").index(re.findall(r"two|three|four", text)[0])


def order_on_request(plan: Plan) -> None:
    name, app, product = plan.find(rf"({WHO}) will tell me on ({APP}) which colour of the ({PRODUCT})")
    asker = reads.person(name)
    messages = news.messages_from(app, asker, plan.start)
    request = messages.where(lambda message: re.search(COLOUR, message["content"]), free_text=True).first()
    colour = request["content"].map(lambda text: re.findall(COLOUR, text)[-1], free_text=True)
    wanted = writes.add_to_cart(
        reads.item(colour, product)["item_id"], request["content"].map(_quantity, free_text=True)
    )
    bought = plan.in_order(wanted, writes.checkout(), at=request)
    plan.do(dictated(plan, asker)[0], at=bought + span(plan, "{} after checking out"))
    finish(plan)


def quiet_period(plan: Plan) -> None:
    name, app = plan.find(rf"({WHO}) is about to send me a few updates on ({APP})")
    talker = reads.person(name)
    with plan.on_each(news.messages_from(app, talker, plan.start), quiet=span(plan, "Once {}")):
        plan.do(dictated(plan, talker)[0])
    count = plan.last_items.map(lambda updates: str(len(updates)))
    plan.do(writes.email([who(plan, "email {}, with")], plan.find(r'subject "(.+?)"'), count), at=plan.last)
    finish(plan)


def remind_until(plan: Plan) -> None:
    (reminder,), every, now = dictated(plan), span(plan, "again every {}"), plan.now
    answer = news.messages_from(reminder.app, who(plan, '" to {}, and send'), plan.start).first()
    plan.repeat(reminder, at=plan.start + span(plan, "{} from now"), every=every, times=5, unless=answer)

    def start(message: JsonObject) -> float:
        return today(now, re.findall(r"\d+:\d+", message["content"])[0])

    plan.do(writes.add_event(plan.find(r'titled "(.+?)"'), answer.record.map(start, free_text=True), 30), at=answer)
    finish(plan)
