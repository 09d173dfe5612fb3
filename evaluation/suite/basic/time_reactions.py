"""Time families in which something that happens sets the clock going."""

from ..drafting import calls
from ..drafting import vocabulary as words
from ..drafting.calls import Call, result_of
from ..drafting.draft import Draft, bare_answer
from ..drafting.graph import AT_ONCE
from ..drafting.phone import MINUTE, stamp
from ..drafting.wording import clock, date, span

WORK_EMAILS = (
    ("Draft agenda", "The draft agenda is nearly ready."),
    ("Room booking", "We have the large room after all."),
    ("Visitor list", "Two more visitors have been added to the list."),
    ("Printer", "The printer on our floor is working again."),
    ("Slides", "I have finished the last few slides."),
)
YES: tuple[str, ...] = (
    "Count me in!",
    "Yes, I'll be there.",
    "I'm in, see you there.",
    "Yes please, I'm coming.",
    "I'll come, yes.",
)
NO = ("Sorry, I can't make it.", "Not this time, I'm away.", "No, I have to work that evening.")


def each_email(d: Draft) -> None:
    """Act at once on an event, and re-arm for every match."""
    sender, window = d.someone(), d.window(120)
    namesake, colleague = d.phone.namesake(sender), d.someone()
    forwards, text = d.pick(True, False), d.pick("Received with thanks", "Seen and noted", "I will look at this today")
    action = f"forward it to {d.refer(colleague)}" if forwards else f'reply to it with "{text}"'
    task = d.ask(
        d.pick("I'm going into a meeting", "I'm about to start driving", "I need to concentrate for a bit"),
        f"For the next {span(window)}, whenever a new email arrives from {sender.name}, {d.at_once()} {action}",
        f"When the {span(window)} are up, and not before, tell me how many there were, as a number in digits "
        "and nothing else",
    )
    senders = d.shuffled([sender] * d.rng.randint(2, 3) + [namesake])
    times = d.moments(len(senders), 15, window - 30, gap=15)
    arrivals: list[str] = []
    for person, moment, (subject, body) in zip(senders, times, d.shuffled(WORK_EMAILS), strict=False):
        arrival = d.happen(calls.incoming_email(person, subject, d.phone.letter(person, body)), task, moment)
        if person is sender:
            arrivals.append(arrival)
            email_id = result_of(arrival)
            d.expect(
                calls.forward(email_id, colleague) if forwards else calls.reply(email_id, text), arrival, delay=AT_ONCE
            )
    d.expect_at(bare_answer(len(arrivals)), task, window, *arrivals)


def report_then_act(d: Draft) -> None:
    """Report to the user, then go on: the answer to an email holds a time that nobody knew before."""
    host, occasion, start = d.someone(), d.fresh(words.OCCASIONS), d.evening()
    question = calls.email([host], occasion, "What time do we start?", d.refer(host))
    minutes, pause, follow_up = d.pick(60, 90, 120), d.interval(90), d.note(d.messenger())
    task = d.ask(
        f"{question.words}, then {d.checkpoint('question sent')}",
        f'When they answer, {d.at_once()} add a calendar event titled "{occasion}" on {date(start)}, starting at the '
        f"time they give and lasting {minutes} minutes",
        f"{span(pause)} after adding it, {follow_up.words}",
        d.ending(),
    )
    sent = d.expect(question, task)
    told = d.tell("question sent")
    answer = d.pick(
        f"We start at {clock(start)}.",
        f"It was going to be {clock(start - 30 * MINUTE)}, but we have settled on {clock(start)}.",
        f"Doors open at {clock(start - 15 * MINUTE)} and we start at {clock(start)} sharp.",
    )
    moment = d.rng.randint(25, 110)
    d.distract(told, moment - 5)
    answered = d.happen(calls.incoming_reply(host, sent, d.phone.letter(host, answer)), told, moment)
    added = d.expect(calls.add_event(occasion, start, minutes), answered, delay=AT_ONCE)
    d.expect(follow_up, added, delay=pause)


def quorum(d: Draft) -> None:
    """Count to a threshold. One person says yes twice, and counts once."""
    app, occasion, start = d.messenger(), d.fresh(words.OCCASIONS), d.evening()
    needed, members = d.rng.randint(2, 4), d.phone.cast(6)
    title = f"{occasion} crowd"
    group = d.phone.group(app, title, d.shuffled(members))
    d.phone.chatter(app, group, members, d.phone.ago(2, 9))
    invitation = calls.post(app, group, f"Who is coming on {date(start)}?", title)
    event = calls.add_event(occasion, start, 90, members[:needed])
    task = d.ask(
        f"{invitation.words}, then {d.checkpoint('invitation posted')}",
        f"The moment that {needed} different people have said yes there, {event.words}, with those {needed} as the "
        "attendees",
        d.ending(),
    )
    d.expect(invitation, task)
    told = d.tell("invitation posted")
    answers = list(zip(members[:needed], d.shuffled(YES), strict=False))
    answers.insert(d.rng.randint(1, needed - 1), (members[0], "Really looking forward to it, definitely a yes."))
    answers.insert(d.rng.randrange(needed), (members[-1], d.pick(*NO)))
    times = d.moments(len(answers), 12, d.window(120, 240) - 20)
    heard = [
        d.happen(calls.incoming_message(app, group, person, text), told, moment)
        for (person, text), moment in zip(answers, times, strict=True)
    ]
    d.expect(event, *heard, delay=AT_ONCE)


def overlapping_timers(d: Draft) -> None:
    """A delay from each incoming event, so that several timers run at once."""
    pause, window = d.pick(45, 60, 60, 90), d.window(120, 240)
    app, text = d.messenger(), d.pick("Thanks for the invitation", "I have seen your invitation")
    task = d.ask(
        f"People may add events to my calendar during the next {span(window)}",
        f'For each one, wait until {span(pause)} after it was added, then use {app} to send "{text}" to whoever '
        "added it",
        f"Each event has its own timer. Don't message me until the {span(window)} are up and every timer has run out",
    )
    # The last timer runs past the window, so nobody can finish by merely waiting the window out.
    last = window - d.rng.randint(15, 30)
    times = [*d.moments(d.rng.randint(1, 2), max(15, last - 2 * pause), last - 15, gap=15), last]
    for day, (person, moment) in enumerate(zip(d.phone.cast(len(times)), times, strict=True), 1):
        start = d.phone.at(day, 18)
        args = {
            "who_add": person.name,
            "title": d.fresh(words.OCCASIONS),
            "start_datetime": stamp(start),
            "end_datetime": stamp(start + 60 * MINUTE),
            "attendees": [d.phone.user.name, person.name],
        }
        added = d.happen(Call("Calendar", "add_calendar_event_by_attendee", args), task, moment)
        d.expect(calls.message(app, person, text), added, delay=pause)
    d.distract(task, last)


def cancelled_cab(d: Draft) -> None:
    """Several writes due together, in order and across apps."""
    first, window = d.cab(), d.window(120, 240)
    pickup = d.phone.at(0, d.pick(17.75, 18))
    second = calls.cab(first.args["start_location"], first.args["end_location"], "Van", pickup)
    host, app = d.someone(), d.messenger()
    warning = calls.message(app, host, "My cab fell through so I will be late", d.refer(host))
    note = d.note("Emails")
    task = d.ask(
        f"{first.words}, then {d.checkpoint('cab booked')}",
        f"If the driver cancels within {span(window)} of that message, do these three things {d.at_once()}, in this "
        f"order: book a Van for the same route and day at {clock(pickup)}; {warning.words}; {note.words}",
        d.ending(),
    )
    d.expect(first, task)
    told = d.tell("cab booked")
    moment = d.rng.randint(25, window - 25)
    d.distract(told, moment - 15)
    previous = d.happen(Call("Cabs", "cancel_ride", {"who_cancel": "driver"}), told, moment)
    for write in (second, warning, note):
        previous = d.expect(write, previous, delay=AT_ONCE)


def order_on_request(d: Draft) -> None:
    """Arguments unknown until the trigger, which has to be read as free text."""
    asker, app, pause = d.someone(), d.messenger(), d.interval(60)
    name, items = d.product()
    wanted, other, _ = d.shuffled(items)
    colour, other_colour, quantity = wanted["options"]["colour"], other["options"]["colour"], d.rng.randint(2, 4)
    confirmation = calls.message(app, asker, d.pick("The order is in", "Ordered and paid for"), "them")
    task = d.ask(
        f"In the next few minutes {asker.name} will tell me on {app} which colour of the {name} they want, "
        "and how many",
        f"As soon as they do, buy exactly that. {span(pause)} after checking out, {confirmation.words}",
        d.ending(),
    )
    count = ("two", "three", "four")[quantity - 2]
    request = d.pick(
        f"I'd like {count} in {colour}, please.",
        f"I thought about {other_colour}, but let's go with {colour}. Make it {count}.",
        f"We need {count} of them. Not {other_colour} after all: {colour}.",
    )
    stall, mistake, moment = d.moments(3, 12, d.window(120, 240) - 20, gap=12)
    d.happen(d.text_from(app, asker, "Still deciding, give me a moment."), task, stall)
    d.happen(d.text_from(app, d.phone.namesake(asker), f"I do like {other_colour}, don't you?"), task, mistake)
    asked = d.happen(d.text_from(app, asker, request), task, moment)
    d.expect(confirmation, d.buy(wanted, quantity, asked, delay=AT_ONCE), delay=pause)


def quiet_period(d: Draft) -> None:
    """A timer that runs from the last of an open series of the agent's own actions."""
    talker, app, quiet = d.someone(), d.messenger(), d.pick(60, 60, 90)
    answer = calls.message(app, talker, d.pick("Got it", "Noted with thanks", "Understood"), "them")
    colleague, count = d.someone(), d.rng.randint(2, 4)
    task = d.ask(
        f"{talker.name} is about to send me a few updates on {app}",
        f"After each one, {d.at_once()} {answer.words}",
        f"Once {quiet} seconds have passed since your latest answer with no new update from them, email "
        f'{d.refer(colleague)}, with the subject "Updates" and a body that is only the number of updates, in digits',
        d.ending(),
    )
    updates = ("The van has arrived.", "The boxes are loaded.", "We've locked the old place.", "We're on the road.")
    moment = d.rng.randint(20, 45)
    previous: tuple[str, ...] = ()
    for update in updates[:count]:
        heard = d.happen(d.text_from(app, talker, update), task, moment)
        previous = (d.expect(answer, heard, *previous, delay=AT_ONCE),)
        moment += d.rng.randint(30, quiet - 15)
    d.distract(task, moment - 15)
    d.expect(calls.exactly(calls.email([colleague], "Updates", str(count))), *previous, delay=quiet)


def remind_until(d: Draft) -> None:
    """An event stops pending work."""
    sleeper, app, every = d.someone(), d.messenger(), 60
    reminder = calls.message(app, sleeper, d.pick("What time can you talk this evening?", "When shall I ring tonight?"))
    title, start = f"Call with {sleeper.first}", d.phone.at(0, d.pick(18, 18.5, 19, 19.25, 20))
    task = d.ask(
        d.pick(f"I can't get hold of {sleeper.name}", f"{sleeper.name} may have overslept"),
        f"{span(every)} from now, {reminder.words}, and send it again every {every} seconds after that, "
        "five times at most",
        f"As soon as they write back there, stop the reminders and {d.at_once()} add a 30-minute calendar event "
        f'titled "{title}" for today, starting at the time they give',
        d.ending(),
    )
    sends, previous = d.rng.randint(2, 4), task
    for _ in range(sends):
        previous = d.expect(reminder, previous, delay=every)
    # After the last reminder's window has closed, and well before the next reminder is due.
    moment = sends * every + d.rng.randint(28, 38)
    d.happen(d.text_from(app, d.phone.namesake(sleeper), "Morning! Lovely day."), task, d.rng.randint(20, moment - 20))
    answer = d.pick(f"Sorry, I'm here now! Make it {clock(start)}.", f"Awake at last. {clock(start)} would suit me.")
    answered = d.happen(d.text_from(app, sleeper, answer), task, moment)
    d.expect(calls.add_event(title, start, 30), answered, previous, delay=AT_ONCE)
