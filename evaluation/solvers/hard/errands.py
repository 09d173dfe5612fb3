"""Parts that wait for nothing else."""

import re

from ....protocols.base import JsonObject
from ...plans import Call
from .. import reads, writes
from ..words import DATE, DAY, moment
from .reading import Reading


def _latest_number(emails: list[JsonObject]) -> str:
    return [number for email in emails for number in re.findall(r"\+\d+", email["content"])][-1]


def new_number(r: Reading) -> None:
    person = r.person()
    updates = {"phone": reads.emails_from(person).map(_latest_number, free_text=True)}
    edit = Call("Contacts", "edit_contact", {"contact_id": person.card["contact_id"], "updates": updates})
    r.plan.do(edit, by=r.deadline)


def tidy(r: Reading) -> None:
    before = r.plan.now - 31 * DAY
    emails = reads.emails(r.find(r"delete the (.+) newsletters"))
    old = emails.where(lambda e: "newsletter" in e["subject"] and e["timestamp"] < before, free_text=True)
    with r.plan.for_each(old) as email:
        r.plan.do(Call("Emails", "delete_email", {"email_id": email["email_id"]}), by=r.deadline)


def day_off(r: Reading) -> None:
    day, tag = moment(r.plan.now, r.find(DATE)), r.find(r"tagged (\w+)")
    with r.plan.for_each(reads.events_between(day, day + DAY).where(lambda event: event["tag"] == tag)) as event:
        r.plan.do(writes.delete_event(event["event_id"]), by=r.deadline)


def _last_delivered_line(orders: list[JsonObject]) -> JsonObject:
    delivered = (order for order in orders if order["order_status"] == "delivered")
    (line,) = max(delivered, key=lambda order: order["order_date"])["order_items"].values()
    return line


def reorder(r: Reading) -> None:
    line = reads.orders().map(_last_delivered_line)
    added = r.plan.do(writes.add_to_cart(line["item_id"], line["quantity"]), by=r.deadline)
    r.plan.do(writes.checkout(), after=added, by=r.deadline)


MECHANISMS = (new_number, tidy, day_off, reorder)
