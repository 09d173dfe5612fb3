"""Mechanisms that act on what earlier ones found out, at the moment that those left."""

from dataclasses import replace
from functools import wraps

from ...drafting import calls
from ...drafting.calls import Call, result_of
from ...drafting.phone import MINUTE
from ...drafting.wording import clock, date, span
from .. import facts
from ..story import Mechanism, Moment, Story


def later(sequel: Mechanism) -> Mechanism:
    """The sequel, a set time after the agent's own last write."""

    @wraps(sequel)
    def delayed(s: Story) -> None:
        pause = s.interval(90)
        s.when = Moment(f"{span(pause)} after {s.done.words}", s.done.after, pause)
        sequel(s)

    return delayed


def tell(s: Story) -> None:
    app = s.messenger()
    s.write(f"{s.lead_in()}, send {s.crowd.each} a direct message on {app} with {s.ask_for(s.news)}")
    sent = [s.due(facts.message(app, person, s.news)) for person in s.crowd.people]
    s.finished("you finish sending that", *sent)


def bill(s: Story) -> None:
    app = s.messenger()
    s.write(f"{s.lead_in()}, send {s.crowd.each} a direct message on {app} with the amount that they personally owe")
    sent = [s.due(facts.message(app, person, facts.money("", amount))) for person, amount in s.owed.items()]
    s.finished("you finish sending that", *sent)


def nudge(s: Story) -> None:
    """A timeout for each person."""
    s.write(f"{s.lead_in()}, send a separate email to each guest who never answered, with my phone number to ring")
    sent = [s.due(facts.email(person, facts.digits("", s.phone.user.phone))) for person in s.silent]
    s.finished("you finish sending that", *sent)


def pass_on(s: Story) -> None:
    contact = s.role(s.concerned)
    s.write(f"{s.lead_in()}, send {contact.words} a new email that gives {s.ask_for(s.result)}")
    s.finished("you send that email", s.due(facts.email(contact.person, s.result)))


def announce(s: Story) -> None:
    s.write(f"{s.lead_in()}, post an update in {s.club.words} that gives {s.ask_for(s.result)}")
    s.finished("you post that update", s.due(facts.post(s.club.app, s.club.conversation_id, s.result)))


def group(s: Story) -> None:
    app, title = s.messenger(), s.pick("Final details", "The plan", "Need to know")
    s.write(
        f'{s.lead_in()}, start a {app} group called "{title}" with {s.crowd.together}, '
        f"and post a message there with {s.ask_for(s.news)}"
    )
    args = {"user_ids": [person.id_in(app) for person in s.crowd.people], "title": title}
    created = s.due(Call(app, "create_group_conversation", args, checks={"title": {"contains_all": [title]}}))
    s.finished("you post in the new group", s.straight_after(facts.post(app, result_of(created), s.news), created))


def meet(s: Story) -> None:
    start, minutes, title = s.weekend(), s.pick(30, 60, 90), s.crowd.meeting
    s.write(
        f'{s.lead_in()}, put "{title}" in my calendar for {date(start)} at {clock(start)}, for {minutes} minutes, and '
        f"list {s.crowd.together} as attending"
    )
    event = calls.add_event(title, start, minutes, list(s.crowd.people))
    s.finished("you add that event", s.due(replace(event, checks={"title": {"contains_all": [title]}})))


def viewing(s: Story) -> None:
    start, flatmate = s.weekend(), s.world.roles["flatmate"]
    s.write(
        f"{s.lead_in()}, put a half-hour viewing in my calendar for {date(start)} at {clock(start)}, with "
        f"{flatmate.words} attending",
        f"Its title should include {s.ask_for(s.best_flat)}",
    )
    event = calls.add_event(f"Viewing: {s.best_flat.text}", start, 30, [flatmate.person])
    s.finished("you add the viewing", s.due(replace(event, checks={"title": s.best_flat.check})))


def move(s: Story) -> None:
    occasion = s.occasion
    s.write(
        f"{s.lead_in()}, move the event in my calendar to that time, with the same title, length, place and attendees"
    )
    event = calls.add_event(occasion.title, occasion.start, occasion.minutes, occasion.guests, occasion.location)
    checks = {"title": {"contains_all": [occasion.title]}, "location": facts.name("", occasion.venue).check}
    writes = s.due(calls.delete_event(occasion.event_id)), s.due(replace(event, checks=checks))
    s.finished("you finish moving it", *writes)


def cab(s: Story) -> None:
    """With a count to go by, it is a guard on that count."""
    occasion, lead = s.occasion, s.pick(20, 30, 45)
    starts = "the event starts" if occasion in s.world.occasions + s.world.thinned_occasions else "the new start time"
    if hasattr(s, "tally"):
        service = "Van" if s.tally.number > s.tally.bar else "Default"
        choice = f"Make it a Van if {s.tally.condition}, and a Default one otherwise"
    else:
        service = s.pick("Default", "Premium")
        choice = f"Make it a {service} one"
    s.write(
        f"{s.lead_in()}, book a cab from my home to the venue, picking up {lead} minutes before {starts}",
        choice,
    )
    ride = calls.cab(s.phone.user.address, occasion.location, service, occasion.start - lead * MINUTE)
    checks = {**ride.checks, "end_location": facts.name("", occasion.venue, occasion.street).check}
    s.finished("you book the cab", s.due(replace(ride, checks=checks)))


def gifts(s: Story) -> None:
    product, items = s.product()
    item = s.pick(*items)
    s.write(f"{s.lead_in()}, buy one {item['options']['colour']} {product} for {s.crowd.each}, all in one order")
    added = s.due(calls.add_to_cart(item, len(s.crowd.people)))
    s.finished("you check out", s.straight_after(calls.checkout(), added))
    s.result = facts.money("the total cost of that order", item["price"] * len(s.crowd.people))


def go_ahead(s: Story) -> None:
    """A guard on a count, which decides whether the occasion takes place."""
    caterer, app = s.pick(*s.world.tradespeople), s.messenger()
    s.write(
        f"{s.lead_in()}, decide whether it goes ahead",
        f"If {s.tally.condition}, send {caterer.words}, who is doing the food, a new email with that number",
        f"If not, delete the event from my calendar, and tell each guest who was coming that it's off, in a direct "
        f"message on {app}",
    )
    if s.tally.number > s.tally.bar:
        writes = [facts.email(caterer.person, facts.count("", s.tally.number))]
    else:
        apologies = [facts.message(app, guest, "Sorry, it's off.") for guest in s.crowd.people]
        writes = [calls.delete_event(s.occasion.event_id), *apologies]
    s.finished("you finish that", *map(s.due, writes))


def fork(s: Story) -> None:
    """A guard on a count, which decides who hears the result."""
    many, few, app = s.role(s.concerned), s.role(s.concerned), s.messenger()
    s.write(
        f"{s.lead_in()}, pass on {s.ask_for(s.result)}",
        f"If {s.tally.condition}, it goes to {many.words} in a new email; otherwise it goes to {few.words} on {app}",
    )
    above = s.tally.number > s.tally.bar
    write = facts.email(many.person, s.result) if above else facts.message(app, few.person, s.result)
    s.finished("you pass that on", s.due(write))
