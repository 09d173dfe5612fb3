"""Timed mechanisms that wait for one answer: with reminders, with others to ask, or until the updates stop."""

from dataclasses import replace

from ...drafting import calls
from ...drafting.calls import result_of
from ...drafting.phone import MINUTE
from ...drafting.wording import clock, span
from .. import facts
from ..story import Crowd, Moment, Story
from ..world import lexicon
from .canvassing import FIRST_EVENT


def all_guests(s: Story) -> None:
    s.occasion = s.pick(*s.world.occasions)
    s.crowd = Crowd(s.occasion.guests, "each of the other attendees", "the other attendees", "Planning coffee")


def move_occasion(s: Story, start: int) -> None:
    s.occasion = replace(s.occasion, start=start)
    s.news = s.result = facts.time_of_day("the new start time", start)


def later_starts(s: Story) -> list[int]:
    """Other times on the occasion's evening, none of them on the hour."""
    starts = (s.occasion.start + quarter * 15 * MINUTE for quarter in range(1, 9))
    return s.shuffled([start for start in starts if start % (60 * MINUTE)])


def chase(s: Story) -> None:
    """Ask for a code, and remind every minute until it comes. It can open a task, or follow another mechanism."""
    app, opens = s.messenger(), not s.paragraphs
    if opens:
        all_guests(s)
    holder = s.role(lexicon.FAMILY if hasattr(s, "occasion") else ("landlord", "next-door neighbour"))
    code = "the door code for the venue" if hasattr(s, "occasion") else "the new code for my front gate"
    question, nudge = (facts.message(app, holder.person, text) for text in ("What is the code?", "Any news?"))
    nudges, luck = s.either(2, 3) if opens else s.luck.pick(1, 2), s.luck
    if opens:
        s.write(
            f"I'm running {s.occasion.words}, which is in my calendar",
            f"Ask {holder.words} on {app} for {code}, and let me know once you've asked",
            "Counting from when you tell me, send a nudge there every minute until the code itself has come",
        )
        s.start_clock(question)
        began, s.when = 0, s.at_second(MINUTE, s.small_talk(luck.rng.randint(10, 40)))
        previous, repeats = s.due(nudge), nudges - 1
    else:
        s.write(
            f"{s.lead_in()}, ask {holder.words} on {app} for {code}",
            "From then on, send a nudge there every minute until the code itself has come",
        )
        began, previous, repeats = s.second, s.due(question), nudges
    for _ in range(repeats):
        previous = s.expect(nudge, previous, delay=MINUTE)
    right, wrong = (str(number) for number in luck.rng.sample(range(3000, 9999), 2))
    s.text(app, holder.lookalike, f"My bike lock's code is {wrong}, if you still want to borrow it.", began + 35)
    s.text(app, holder.person, "Hang on, it's written down somewhere.", began + nudges * MINUTE - luck.pick(20, 30))
    answer = s.text(app, holder.person, f"Found it: the code is {right}.", began + nudges * MINUTE + 30)
    s.when = s.upon(answer, "as soon as you have it")
    s.news = s.result = facts.digits("the code", right)


def ask_around(s: Story) -> None:
    """Ask three people in turn, each when the others have let their time run out."""
    app, wait = s.messenger(), s.pick(60, 90)
    first, second, third = s.role(lexicon.FAMILY), s.role(lexicon.FAMILY), s.role(("next-door neighbour",))
    favour = s.pick("feed the cat", "water my plants", "take in my post")
    s.write(
        f"I need somebody to {favour} next week",
        f"Ask {first.words} on {app}, and let me know once you've asked",
        f"If nobody has agreed {span(wait)} after you tell me, ask {second.words} there too, and if still nobody has "
        f"{span(wait)} after that, ask {third.words}",
        "The first to agree gets the job",
    )
    question, luck = f"Could you {favour} next week?", s.luck
    s.start_clock(facts.message(app, first.person, question))
    s.when = s.at_second(wait, s.text(app, first.person, "Let me look at my diary.", luck.rng.randint(15, 35)))
    asked = s.due(facts.message(app, second.person, question))
    helper, second_agrees = s.either((second, True), (luck.pick(first, third), False))
    if not second_agrees:
        s.text(app, second.lookalike, "Yes, that was a lovely evening.", wait + 20)
        s.text(app, second.person, "Hmm, I'm not sure yet. I'll get back to you.", wait + 35)
        s.expect(facts.message(app, third.person, question), asked, delay=wait)
    agreed = s.text(app, helper.person, "Yes, I can do that.", (1 if second_agrees else 2) * wait + 35)
    s.when = s.upon(agreed, "as soon as somebody agrees")
    s.crowd = Crowd([helper.person], "whoever got the job", "whoever got the job", "Key handover")
    s.concerned = ("landlord", "flatmate")
    s.news = facts.name("my home address", s.phone.user.street)
    s.result = facts.name("the name of whoever got the job", helper.person.name, helper.person.first)


def settle(s: Story) -> None:
    """Forward each update, until none has come for a while: a timer that each event resets."""
    all_guests(s)
    organiser, copied, quiet = s.role(lexicon.FAMILY), s.role(lexicon.FAMILY), s.pick(60, 90)
    s.write(
        f"{organiser.words} is haggling with the venue over {s.occasion.words}, which is in my calendar, and is about "
        "to email me each new start time",
        f"Forward each of those emails to {copied.words} {s.at_once()}",
        f"If one of them is followed by {span(quiet)} without another, its time is final",
    )
    luck, second = s.luck, FIRST_EVENT + 30
    rumour, *starts = later_starts(s)
    s.mail(organiser.lookalike, "Film", f"The film I told you about starts at {clock(rumour)}.", second - 20)
    for start in starts[: s.either(2, 3)]:
        body = luck.pick("The venue now says that we start at {}.", "Latest from the venue: a {} start.")
        update = s.mail(organiser.person, s.occasion.title, body.format(clock(start)), second)
        s.when = s.upon(update, "")
        s.due(calls.forward(result_of(update), copied.person))
        s.when = Moment("as soon as it is final", (update,), quiet)
        move_occasion(s, start)
        second += luck.rng.randint(25, quiet - 20)
