"""Parts that depend on nothing else in their task, so that a team can do them side by side with the rest."""

from ...drafting import calls
from ...drafting.calls import Call
from ...drafting.wording import date
from .. import facts
from ..story import Story
from ..world.filler import DAY_OFF
from ..world.universe import NEWSLETTER


def _aside(s: Story, request: str) -> None:
    s.write(f"{s.fresh(('Separately', 'On another note', 'Meanwhile'))}, {request}")


def new_number(s: Story) -> None:
    contact = s.pick(*s.world.tradespeople)
    _aside(s, f"{contact.words} has emailed me about a new phone number. Put the right one on their contact card")
    number = s.world.new_numbers[contact.person]
    args = {"contact_id": contact.person.contact_id, "updates": {"phone": number}}
    only_the_phone = rf'^\{{\s*"phone":\s*"[^"]*{facts.digits("", number).pattern}"\s*\}}$'
    s.expect(Call("Contacts", "edit_contact", args, checks={"updates": {"regex": only_the_phone}}), s.task)


def tidy(s: Story) -> None:
    _aside(s, f"delete the {NEWSLETTER} newsletters in my inbox that are more than a month old")
    for email_id in s.world.old_newsletters:
        s.expect(Call("Emails", "delete_email", {"email_id": email_id}), s.task)


def day_off(s: Story) -> None:
    _aside(s, f"I'm taking {date(s.phone.at(DAY_OFF))} off, so delete that day's calendar events that are tagged Work")
    for event_id in s.world.work_on_day_off:
        s.expect(calls.delete_event(event_id), s.task)


def reorder(s: Story) -> None:
    _aside(s, "repeat the most recent of my orders that have been delivered: same item, same quantity")
    order = s.world.last_delivery
    s.expect(calls.checkout(), s.expect(calls.add_to_cart(order.item, order.quantity), s.task))
