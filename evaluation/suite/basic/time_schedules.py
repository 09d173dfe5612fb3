"""Time families that run by the clock: offsets, repeats, windows and timeouts."""

from dataclasses import replace

from ..drafting import calls
from ..drafting import vocabulary as words
from ..drafting.calls import Call, result_of
from ..drafting.draft import Draft
from ..drafting.phone import stamp
from ..drafting.wording import date, listing, span
from .time_reactions import NO, WORK_EMAILS, YES


def _fork(d: Draft) -> tuple[Call, Call]:
    """One of two writes, and the email that decides which: it comes from the person named, or from a namesake."""
    awaited, if_so, if_not = d.someone(), d.note(), d.note()
    sender = d.pick(awaited, d.phone.namesake(awaited))
    subject, body = d.rng.choice(WORK_EMAILS)
    clause = (
        f"see whether {awaited.name} has emailed me since this message: if so, {if_so.words}; if not, {if_not.words}"
    )
    write = replace(if_so if sender is awaited else if_not, words=clause)
    return write, calls.incoming_email(sender, subject, d.phone.letter(sender, body))


def follow_up(d: Draft) -> None:
    """Delays from the agent's own actions."""
    (first, second), (last, decider) = d.errands(2), _fork(d)
    pauses = d.interval(), 10 if d.rng.random() < 0.2 else d.interval()
    steps = [
        d.pick(f"{span(pause)} after doing that, {step.words}", f"Then wait {span(pause)} and {step.words}")
        for step, pause in zip((second, last), pauses, strict=True)
    ]
    task = d.ask(f"{d.pick('First', 'To begin with')}, {first.words}", *steps, d.ending())
    previous = d.expect(second, d.expect(first, task), delay=pauses[0])
    # Before the second write, so that the last is timed from that write and not from the email.
    decided = d.happen(decider, task, d.rng.randint(10, pauses[0] - 5))
    d.expect(last, previous, decided, delay=pauses[1])


def from_the_start(d: Draft) -> None:
    """Offsets from the task's start, so that planning time counts."""
    steps, (sender, colleague) = d.errands(d.rng.randint(1, 2)), d.phone.cast(2)
    last = d.window(120)
    offsets = d.rng.sample([offset for offset in (30, 60, 90, 120, 180) if offset < last], len(steps))
    clauses = [step.words for step in steps]
    clauses.append(f"forward the newest email that I have by then from {sender.name} to {d.refer(colleague)}")
    timed = [
        d.pick(f"Exactly {span(offset)} from now, {clause}", f"After {span(offset)}, {clause}")
        for clause, offset in zip(clauses, [*offsets, last], strict=True)
    ]
    task = d.ask("Count all of these times from this message", *d.shuffled(timed), d.ending())
    for step, offset in zip(steps, offsets, strict=True):
        d.expect_at(step, task, offset)
    arrivals = [
        d.happen(calls.incoming_email(sender, subject, d.phone.letter(sender, body)), task, moment)
        for moment, (subject, body) in zip(d.moments(2, 15, last - 20), d.shuffled(WORK_EMAILS), strict=False)
    ]
    d.expect_at(calls.forward(result_of(arrivals[-1]), colleague), task, last, *arrivals)
    d.distract(task, last - 20)


def clock_time(d: Draft) -> None:
    """Triggers given as times of day."""
    (first,), (second, decider) = d.errands(1), _fork(d)
    offsets = sorted(d.rng.sample((60, 120, 180, 240, 300), 2))
    clauses = [
        f"{d.pick('At', 'When the clock reaches')} {stamp(d.phone.now + offset)[11:]} this morning, {step.words}"
        for step, offset in zip((first, second), offsets, strict=True)
    ]
    task = d.ask(d.pick("Two things have to happen on the dot", "Timing matters for these two"), *clauses, d.ending())
    d.expect_at(first, task, offsets[0])
    d.expect_at(second, task, offsets[1], d.happen(decider, task, d.rng.randint(15, offsets[1] - 20)))


def deadline(d: Draft) -> None:
    """One deadline for the whole task. Early is fine."""
    steps, (sender, colleague), limit = d.errands(d.rng.randint(2, 3)), d.phone.cast(2), d.window(60, 180)
    task = d.ask(
        f"{d.pick('I am in a rush', 'My train is about to leave')}, so all of this has to be done within "
        f"{span(limit)} from now, in any order",
        *(step.words for step in steps),
        f"Forward the email that {sender.name} is about to send me to {d.refer(colleague)}",
        d.ending(),
    )
    for step in steps:
        d.expect(step, task, delay=limit, at_latest=True)
    moment, (subject, body) = d.rng.randint(10, limit - 20), d.rng.choice(WORK_EMAILS)
    arrival = d.happen(calls.incoming_email(sender, subject, d.phone.letter(sender, body)), task, moment)
    d.expect(calls.forward(result_of(arrival), colleague), arrival, delay=limit - moment, at_latest=True)


def repeat(d: Draft) -> None:
    """The same write every 30 or 60 seconds."""
    every = d.pick(30, 60)
    count = d.rng.randint(3, 7 if every == 30 else 5)
    nudge, (last, decider) = d.note(), _fork(d)
    task = d.ask(
        f"{d.pick('This needs to be noticed', 'I want to be hard to ignore')}: {nudge.words}",
        f"Send the very same thing again every {every} seconds, until it has gone out {count} times in all",
        f"After the last one, {last.words}",
        d.ending(),
    )
    previous = d.expect(nudge, task)
    for _ in range(count - 1):
        previous = d.expect(nudge, previous, delay=every)
    d.expect(last, previous, d.happen(decider, task, d.rng.randint(10, every * (count - 1) - 20)))


def collect(d: Draft) -> None:
    """Collect answers, then act at a deadline. Someone changes their mind, so acting on arrival is wrong."""
    app, occasion, start, window = d.messenger(), d.fresh(words.OCCASIONS), d.evening(), d.window(120, 240)
    members = d.phone.cast(6)
    coming, (waverer, refuser) = members[: d.rng.randint(1, 3)], members[-2:]
    title = f"{occasion} crowd"
    group = d.phone.group(app, title, d.shuffled(members))
    d.phone.chatter(app, group, members, d.phone.ago(2, 9))
    invitation = calls.post(app, group, f"Who can come on {date(start)}?", title)
    answers = d.shuffled([*zip([*coming, waverer], d.shuffled(YES), strict=False), (refuser, d.pick(*NO))])
    answers.append((waverer, "Sorry, something has come up. I can't come after all."))
    event = calls.add_event(occasion, start, 120, coming)
    task = d.ask(
        f"{invitation.words}, then {d.checkpoint('question posted')}",
        f"Exactly {span(window)} after telling me, {event.words}",
        "Its attendees are the people whose latest answer in the group is a yes at that point",
        d.ending(),
    )
    d.expect(invitation, task)
    told = d.tell("question posted")
    heard = [
        d.happen(calls.incoming_message(app, group, person, text), told, moment)
        for (person, text), moment in zip(answers, d.moments(len(answers), 10, window - 20), strict=True)
    ]
    d.expect_at(event, told, window, *heard)


def timeout(d: Draft) -> None:
    """A timeout with a default, for each recipient."""
    app, window, people = d.messenger(), d.window(60, 240), d.phone.cast(d.rng.randint(3, 4))
    question = d.pick("Can you still help on Saturday?", "Did the invitation reach you?", "Are you free for a call?")
    subject, body = d.pick("Trying to reach you", "Did you see my message"), f"Please have a look at {app}"
    task = d.ask(
        f'Use {app} to send "{question}" to each of {listing([person.name for person in people])}, separately, then '
        f"{d.checkpoint('everyone asked')}",
        f"Exactly {span(window)} after telling me, send a separate email to each of them who hasn't answered on {app}, "
        f'with the subject "{subject}" and the body "{body}"',
        d.ending(),
    )
    for person in people:
        d.expect(calls.message(app, person, question), task)
    told = d.tell("everyone asked")
    people, answering = d.shuffled(people), d.rng.randint(1, 2)
    times = d.shuffled(d.moments(answering + 1, 10, window - 20))
    d.happen(d.text_from(app, d.phone.namesake(people[-1]), "Hello! It's been ages."), told, times.pop())
    heard = [
        d.happen(d.text_from(app, person, d.pick("Yes.", "Yes, all good.", "No, sorry.")), told, moment)
        for person, moment in zip(people, times, strict=False)
    ]
    for person in people[answering:]:
        d.expect_at(calls.email([person], subject, body), told, window, *heard)


def escalation(d: Draft) -> None:
    """Chained timeouts: each refusal or silence moves on to the next person."""
    first, second, third = d.phone.cast(3)
    app, patience = d.messenger(), d.pick(60, 60, 90, 120)
    favour = d.pick("Can you take my shift tonight?", "Could you walk the dog tonight?", "Can you lend me a ladder?")
    requests = [calls.message(app, person, favour) for person in (first, second, third)]
    task = d.ask(
        f"{requests[0].words}, then {d.checkpoint('request sent')}",
        f"Give them {span(patience)} from when you tell me, whatever they say in the meantime",
        f"If they haven't agreed by then, send the same message to {second.name} on {app}",
        f"If {second.first} hasn't agreed {span(patience)} after being asked, send it to {third.name} on {app}, "
        "and that is the end of it",
        d.ending(),
    )
    d.expect(requests[0], task)
    told = d.tell("request sent")
    stall = d.pick("Let me check and come back to you.", "Hmm, I'm not sure yet.", "Sorry, I can't.")
    stalled = d.happen(d.text_from(app, first, stall), told, d.rng.randint(10, patience - 20))
    d.distract(told, 2 * patience - 20)
    d.expect(requests[2], d.expect_at(requests[1], told, patience, stalled), delay=patience)
