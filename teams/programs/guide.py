"""What a model is told about programs."""

from ..spec.roles import Role
from .reach import Reach

MOST_INLINE_CHARS = 6000
"""Longer signatures are fetched on demand, which costs a model call."""
MOST_TIMED_CHARS = 20_000
"""The same for a timed request, which may have no time for that call."""

_USE = """\
Programs. Prefer run_program to the other orders for whatever must happen at a later time or in answer to an event, \
when you can write the rule down now: a program acts at once, however long you take to think. It also suits \
filtering or counting many records. Put the whole task in one program: its look-ups, its waits, its writes and \
{ending}. It is the wrong tool for a few untimed calls, for an unclear request, and for prose that depends on what \
happens later (have it wake you).

It is Python with top-level await and these globals. Moments are unix seconds.
  task_began  # the user's message. Count "in 2 minutes" from it, not from now()
  now(); at("2024-10-15 09:00:00" or "09:00") -> moment; stamp(moment) -> "2024-10-15 09:00:00"
  await sleep_until(moment)
  await App.tool(name=value)  # the tool's result; raises RuntimeError. Passing failures are retried for you
  await read_all(App.tool, name=value)  # the records of all pages, as one list
  feed = changes(App.tool, name=value, since=task_began, inside="")  # no await; make it once, before the loop
    # What others change in that read's records (all pages), each once, also from before the program began, \
notified or not. Each is {{"kind": "added"|"changed"|"removed", "record": the whole record, "was": {{changed field: \
old value}}, "time": when it happened, or else was seen}}. \
inside="messages" follows the records nested in that field, and adds "parent", the \
record that holds them.
  feed = notifications("App")  # each is {{"text", "data", "time"}}, with at most a sender or an id
  await feed.next(until=moment)  # the next one, or None when until has come. Without until it waits for ever
  await feed.all(until=moment)  # waits for until, then gives them all
  await judge(question, about, answer=bool)  # a quick model reads the data `about`, and nothing else. answer may be \
bool, int, float, str, a list of choices or a JSON Schema. Use it, not keywords, for what a person's words mean
{own}\
  await wake(data)  # wakes you with data, and goes on
  writes()  # the team's writes since task_began: {{"tool": "App.tool", "args", "result", "time"}}. A message to \
the user has the tool "AgentUserInterface.send_message_to_user"
  asyncio.create_task(f())  # runs side by side, and is waited for at the end. finish() ends everything now
A top-level `return` gives you a result, and wakes you. The modules re, json, datetime, math, collections and \
statistics are there. There is no `async for`, timeout or cancel. \
If it crashes you are woken with the line and the writes made.

Example: "For 5 minutes, reply 'Noted' to each email about the lease{asked}."
mail, count = changes(Emails.list_emails), 0
while change := await mail.next(until=task_began + 300):
    if change["kind"] == "added" and await judge("Is this email about the lease?", change["record"]):
        await Emails.reply_to_email(email_id=change["record"]["email_id"], content="Noted")
        count += 1
{last}"""

_DELEGATE = """\
  await delegate(executor, goal, facts=None, result_schema=None)  # {"status", "summary", "result"}. It takes model \
calls, so call an app's tools yourself where you can
"""
_MESSAGE = "  await message_user(text)\n"


def takes_programs(role: Role) -> bool:
    return role.uses("programs") and role.uses("standing_orders") and not role.is_expert


def asks_for_signatures(role: Role) -> bool:
    return takes_programs(role) and len(Reach.of(role).text()) > MOST_INLINE_CHARS


def guide(role: Role, *, is_timed: bool) -> str:
    if not takes_programs(role):
        return ""
    use = _USE.format(
        ending="its message to the user" if role.is_top else "nothing that wasn't asked for",
        own=_DELEGATE * bool(role.staff or role.experts) + _MESSAGE * role.is_top,
        asked=", then tell me how many" if role.is_top else "",
        last='await message_user(f"I replied to {count} emails.")' if role.is_top else "return count",
    )
    reach, reached = Reach.of(role), {app.name for app in role.reach}
    parts = [use]
    if closed := [app.name for app in role.all_apps if app.name not in reached]:
        parts.append(
            f"Your programs can't call or read {', '.join(closed)}. They can follow its notifications, and delegate. "
            "Or give the whole task to its executor, which can write a program."
        )
    if len(reach.text()) > (MOST_TIMED_CHARS if is_timed else MOST_INLINE_CHARS):
        parts.append(
            f"Programs can call these apps, once you have their signatures: {', '.join(reach.signatures.apps)}."
        )
    elif reach.tools:
        parts.append(f"What programs can call. Records are dicts:\n{reach.text()}")
    return "\n\n".join(parts)
