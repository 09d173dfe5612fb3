"""What must hold for each user at the end. It rests on what the apps and the client saw, and never on the journal."""

import bisect
import math
import re
from collections import Counter, defaultdict

from .assistant import TOKEN
from .calendars import wall

ON_TIME = 120
"""Seconds after its moment within which a firing's write is made, if nothing is down."""
_AFTERMATH = 900
_DUE = re.compile(r"due (?:at )?([\d-]+ [\d:]+)(?: and (\d+) more)?")


def problems_of(user, history):
    """Each begins with its kind: lost, doubled, misdirected, forbidden, mistimed or broken."""
    yield from user.problems
    yield from (f"broken: {each.detail}" for each in user.events if each.type == "fault" and each.kind == "crash")
    yield from _check_messages(user, history)
    yield from (f"misdirected: {token} is another user's" for token in user.mentioned() - user.asked_at.keys())
    for token, effects in user.effects.items():
        if len(effects) > 1 and token not in user.plans:
            yield f"doubled: {token} was written {len(effects)} times"
    yield from _check_bills(user)
    yield from _check_alerts(user, user.doorbells, None)
    for plan in user.plans.values():
        if plan.does == "program":
            yield from _check_program(user, plan)
            continue
        if plan.is_denied:
            yield from (f"forbidden: {plan.id} was denied, and fired" for _ in user.effects.get(plan.id, [])[:1])
        elif plan.ticks is not None:
            yield from _check_schedule(user, plan)
        elif plan.does == "water":
            yield from _check_prepared_watch(user, plan)
        elif plan.confirmed < math.inf:
            yield from _check_alerts(user, plan.alerts, plan)
        yield from _check_labels(user, plan)


def _check_messages(user, history):
    answered, said = defaultdict(list), Counter()
    for reply in user.replies:
        said.update(TOKEN.findall(reply.text) if reply.status == "done" and "!" not in reply.text else ())
        for id in reply.answers:
            answered[id].append(reply)
    asked = Counter([*user.messages.values(), *user.recalled])
    yield from (
        f"doubled: {token} was said {count} times" for token, count in said.items() if count > asked.get(token, 1)
    )
    for id, token in user.messages.items():
        replies, got = answered[id], user.answers.get(id)
        if len(replies) != 1 or got is None:
            yield f"{'doubled' if replies[1:] else 'lost'}: {id} about {token} has {len(replies)} answers"
        elif got.id != replies[0].id or (got.status == "done" and not _is_about(got.text, token)):
            yield f"misdirected: {id} about {token} was answered with {got.text!r}"
        elif got.status != "done" and not _near(user.provider_faults, got.time - _AFTERMATH, got.time):
            yield f"lost: {id} about {token} ended as {got.status} for no reason: {got.text!r}"
    if [each.id for each in history if each.type == "reply"] != [reply.id for reply in user.replies]:
        yield "lost: the history and the events differ in their replies"
    if sorted(each.id for each in history if each.type == "notice") != sorted(user.messages):
        yield "lost: the history doesn't hold each message once"


def _is_about(text, token):
    """A prepared reminder ends in "!". A request for an order is also answered by its firing, or by the runtime."""
    if token.startswith("plan"):
        return "That is set." in text or token in (each.partition("@")[0] for each in TOKEN.findall(text))
    return token in TOKEN.findall(text) and "!" not in text


def _check_bills(user):
    receipts = Counter(receipt.args.get("bill") for receipt in user.receipts)
    for bill, verdict in user.verdicts.items():
        if user.effects.get(bill) and receipts[bill] != 1:
            yield f"{'doubled' if receipts[bill] else 'lost'}: {bill} was paid, and has {receipts[bill]} receipts"
        if verdict != "approve" and user.effects.get(bill):
            yield f"forbidden: {bill} was paid, and the user's word was {verdict}"
        elif verdict == "approve" and isinstance(bill, str) and not user.effects.get(bill):
            answers = [user.answers[id] for id, token in user.messages.items() if token == bill and id in user.answers]
            began, ended = user.asked_at[bill], max((each.time for each in answers), default=math.inf)
            has_expired = user.machine.longest_outage(began, ended) > 3600
            if not (has_expired or _was_hindered(user, bill) or _near(user.provider_faults, began, ended)):
                yield f"lost: {bill} was approved and never paid"


def _near(moments, since, until):
    return any(since <= moment <= until for moment in moments)


def _was_hindered(user, token):
    """Its write failed in the app, or a crash hid the outcome and the planner was told."""
    return bool(user.tool_faults.get(token)) or token in user.told_unknown


def _failure_was_reported(user, since, plan=None):
    """The provider failed the work that began then, and the user was told, or the planner of its executor."""
    until = user.machine.up_again(since + _AFTERMATH) + _AFTERMATH
    told = [reply.time for reply in user.replies if reply.status != "done"] + user.told_failed[plan and plan.id]
    return _near(user.provider_faults, since, until) and _near(told, since, user.machine.up_again(until) + _AFTERMATH)


def _changes(user, plan, change):
    return [each for each in user.events if each.type == "order" and (each.id, each.change) == (plan.id, change)]


def _missed_stamps(user, plan):
    return Counter(due[1] for each in _changes(user, plan, "missed") if (due := _DUE.search(each.detail)))


def _check_alerts(user, alerts, plan):
    missed = _missed_stamps(user, plan) if plan else ()
    for alert, (sent, is_accepted) in alerts.items():
        if is_accepted and not user.effects.get(alert):
            was_missed = str(wall(sent, user.zone)) in missed and user.machine.was_down(sent, sent + _AFTERMATH)
            if not (was_missed or _was_hindered(user, alert) or _failure_was_reported(user, sent, plan)):
                yield f"lost: {alert} of {wall(sent, user.zone)} was accepted and never dealt with"


def _check_prepared_watch(user, plan):
    made, accepted = len(user.effects.get(plan.id, ())), sum(is_accepted for _, is_accepted in plan.alerts.values())
    reported = len(_changes(user, plan, "missed")) + len(_changes(user, plan, "failed"))
    if made > len(plan.alerts):
        yield f"doubled: {plan.id} wrote {made} times for {len(plan.alerts)} notifications"
    if made + reported < accepted and plan.confirmed < math.inf:
        yield f"lost: of {accepted} notifications, {plan.id} wrote for {made} and reported {reported}"


def _check_program(user, plan):
    """It does its work once, through its own bug and its mending. Only a provider's fault may leave it unmended."""
    if (flood := len(user.effects.get(plan.id, ()))) > 100:
        yield f"forbidden: {plan.id} made {flood} writes in a loop"
    failed, again = [each.time for each in _changes(user, plan, "failed")], _changes(user, plan, "set")
    user.tally["programs mended"] += bool(failed and again[-1].time > failed[0])
    gaps = [(time, min((each.time for each in again if each.time > time), default=math.inf)) for time in failed]
    is_abandoned = any(until == math.inf and _failure_was_reported(user, since) for since, until in gaps)
    if plan.confirmed == math.inf:
        return
    due = {alert: sent for alert, (sent, is_accepted) in plan.alerts.items() if is_accepted}
    due |= {f"{plan.id}@{wall(tick, user.zone).isoformat()}": tick for tick in plan.ticks or ()}
    missed = _missed_stamps(user, plan)
    for token, moment in due.items():
        user.tally["firings due"] += 1
        was_down = user.machine.was_down(moment - _AFTERMATH, moment + ON_TIME)
        if made := user.effects.get(token):
            is_late = plan.ticks and made[0][0] > moment + ON_TIME and not was_down
            if made[0][0] < moment or (
                is_late and not any(since <= made[0][0] <= until + ON_TIME for since, until in gaps)
            ):
                yield f"mistimed: {token} was made at {wall(made[0][0], user.zone)}"
            continue
        user.tally["firings reported"] += 1
        if token in user.told_of and any(since <= moment <= until for since, until in gaps):
            continue  # no program stood, so it was the planner's
        if not (is_abandoned or _was_hindered(user, token) or (was_down and str(wall(moment, user.zone)) in missed)):
            yield f"lost: {token} of {wall(moment, user.zone)} was neither dealt with by {plan.id} nor reported"


def _check_labels(user, plan):
    """An amendment that was allowed takes effect, and no other does."""
    for time, label in user.effects.get(plan.id, ()):
        settled = max(index for index, (_, in_force, _) in enumerate(plan.labels) if in_force < time - 1)
        if label not in [each for asked, _, each in plan.labels[settled:] if asked <= time]:
            yield f"forbidden: {plan.id} wrote with the label {label} at {wall(time, user.zone)}"


def _firings(user, plan):
    """Each that was made: when, and the moment that its trigger named, if it had one."""
    said = [(token, reply.time) for reply in user.replies for token in TOKEN.findall(reply.text)]
    if plan.does == "say":
        return [(reply.time, None) for reply in user.replies if reply.text == f"{plan.id}!"]
    if plan.does == "water":
        return [(time, None) for time, _ in user.effects.get(plan.id, ())]
    written = [(token, time) for token, effects in user.effects.items() for time, _ in effects]
    prefix = f"{plan.id}@"
    return [
        (time, token[len(prefix) :].replace("T", " ")) for token, time in said + written if token.startswith(prefix)
    ]


def _check_schedule(user, plan):
    ticks, machine, made = plan.ticks, user.machine, defaultdict(list)
    stamps = {str(wall(tick, user.zone)): index for index, tick in enumerate(ticks)}
    for time, stamp in _firings(user, plan):
        index = bisect.bisect(ticks, time + 1e-3) - 1 if stamp is None else stamps.get(stamp, -1)
        if index < 0 and time < plan.confirmed + ON_TIME and machine.was_down(plan.asked, time):
            continue  # an outage kept it from being set until a later moment had come
        if index < 0 or (stamp is None and time > plan.ended + 1):
            yield f"mistimed: {plan.id} fired at {stamp or wall(time, user.zone)}, when it wasn't due"
        else:
            made[index].append(time)

    def covered(change):
        """The ticks that these events tell of. For a late firing, those that were merged into it."""
        runs = [(_DUE.search(each.detail), each) for each in _changes(user, plan, change)]
        return [
            (range(stamps[due[1]], stamps[due[1]] + 1 + int(due[2] or 0)), event)
            for due, event in runs
            if due and due[1] in stamps
        ]

    missed = {index for run, _ in covered("missed") for index in run}
    fired, failed = covered("fired"), [each.time for each in _changes(user, plan, "failed")]
    for index, tick in enumerate(ticks):
        name, times = f"{plan.id} due {wall(tick, user.zone)}", made[index]
        if len(times) + (index in missed) > 1:
            yield f"doubled: {name} was made {len(times)} time(s){', and missed' * (index in missed)}"
        if not plan.confirmed < tick < plan.ending - ON_TIME:
            continue
        user.tally["firings due"] += 1
        was_down = machine.was_down(tick - _AFTERMATH, tick + ON_TIME)
        if times:
            is_late = times[0] > tick + ON_TIME and not _near(user.provider_faults, tick, tick + _AFTERMATH)
            if plan.does == "file":  # a planner takes no step while its own write waits for approval
                is_late &= not any(
                    since - ON_TIME < tick < until and times[0] < machine.up_again(until) + ON_TIME
                    for since, until in user.planner_waits
                )
            if is_late and not was_down and plan.does != "remind":  # that waits for an answer that is under way
                yield f"mistimed: {name} was made at {wall(times[0], user.zone)}"
            continue
        user.tally["firings reported"] += 1
        runs = [(run, event) for run, event in fired if index in run]
        was_merged = any(len(run) > 1 and any(made[other] for other in run) for run, _ in runs)
        was_merged |= any(
            made[later] and later - user.merged.get((plan.id, stamp), 0) < index < later
            for stamp, later in stamps.items()
        )
        has_failed = any(_near(failed, each.time, machine.up_again(each.time + 10) + 10) for _, each in runs)
        tokens = [f"{plan.id}@{wall(ticks[other], user.zone).isoformat()}" for run, _ in runs for other in run]
        if (
            was_down and (index in missed or was_merged or machine.up_again(tick + ON_TIME) > plan.ending - ON_TIME)
        ) or has_failed:
            continue
        if not any(_was_hindered(user, token) for token in tokens) and not (
            plan.does not in ("water", "say") and any(_failure_was_reported(user, each.time, plan) for _, each in runs)
        ):
            yield f"lost: {name} was neither made nor reported"
