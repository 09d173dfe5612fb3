"""Timed mechanisms in which several people answer: a deadline, a quorum, a running total and a joint order."""

from ...drafting import calls
from ...drafting.calls import result_of
from ...drafting.graph import AT_ONCE
from ...drafting.phone import Person
from ...drafting.wording import span
from .. import facts
from ..story import Crowd, Story, Tally

_YES = ("Yes, count me in.", "I'll be there!", "Wouldn't miss it.", "Yes, gladly.")
_NO = ("Sorry, I can't make it.", "Not this time, I'm afraid.", "I'm away then, sorry.")
_SECOND_THOUGHTS = "Sorry, something has come up and I can't make it after all."
_FIRST_ANSWER = 20
FIRST_EVENT = 45
"""When the clock runs from the task, nothing needs a reaction sooner, which leaves time for the first look-ups."""


def _in_group(s: Story, sender: Person, content: str, second: int) -> str:
    return s.arrives(calls.incoming_message(s.club.app, s.club.conversation_id, sender, content), second)


def guests_coming(s: Story, coming: list[Person]) -> None:
    occasion = s.occasion
    s.crowd = Crowd(coming, "each guest who is coming", "the guests who are coming", f"{occasion.title} planning")
    s.tally = Tally(len(coming), 3, "more than {} guests are coming, not counting me")
    s.news = facts.name("the name of the venue", occasion.venue)
    s.result = facts.count("the number of guests who are coming, not counting me", len(coming))


def rsvp(s: Story) -> None:
    """Ask each guest, and collect their latest answers until a deadline."""
    s.occasion, app, window = s.pick(*s.world.occasions), s.messenger(), s.window(120, 180)
    s.write(
        f"{s.pick('I need firm numbers for', 'I have lost track of who is coming to')} {s.occasion.words}",
        f"Message each of the other attendees in my calendar separately on {app} to ask whether they're still coming, "
        "and let me know once you've asked them all",
        f"Give them {span(window)} from when you tell me",
        "Go by each person's last answer, and count anyone who stays silent as not coming",
    )
    s.start_clock(*(facts.message(app, guest, "Are you still coming?") for guest in s.occasion.guests))
    luck = s.luck
    leaver, *others = luck.shuffled(s.occasion.guests)
    coming = others[: s.either(3, 4)]
    s.silent = others[len(coming) :]
    outsider = luck.pick(*(person for person in s.world.acquaintances if person not in s.occasion.guests))
    first = [(leaver, luck.pick(*_YES)), (coming[0], luck.pick(*_NO)), (outsider, "Yes, I got home fine, thanks.")]
    last = [(leaver, _SECOND_THOUGHTS), (coming[0], "Change of plan: count me in.")]
    answers = luck.shuffled(first) + luck.shuffled([*last, *((guest, luck.pick(*_YES)) for guest in coming[1:])])
    seconds = luck.moments(len(answers), _FIRST_ANSWER, window - 25)
    events = [s.text(app, *answer, second) for answer, second in zip(answers, seconds, strict=True)]
    s.when = s.at_second(window, *events)
    guests_coming(s, coming)


def quorum(s: Story) -> None:
    """Count different people, less those who back out, until there are enough."""
    s.club, needed = s.pick(*s.world.clubs), s.pick(3, 4)
    job = s.pick("Shed painting", "Kit sorting", "Poster making")
    s.write(
        f"I need {needed} helpers for some {job.lower()} at my place this weekend",
        f"Ask for volunteers in {s.club.words}, and let me know once you've posted",
        f"Then follow the answers there until {needed} different people are in, not counting anyone who has backed out",
        "Those are my helpers",
    )
    s.start_clock(facts.post(s.club.app, s.club.conversation_id, "Who can help this weekend?"))
    luck = s.luck
    one, other, refuser, *rest = s.shuffled(s.club.members)
    last, leaver = s.either((one, other), (other, one))
    helpers = [*rest[: needed - 1], last]
    offers = [(helper, luck.pick(*_YES)) for helper in helpers]
    middle = [(refuser, luck.pick(*_NO)), (helpers[0], "As I said, count me in. I'll bring biscuits."), *offers[1:-1]]
    answers = [*luck.shuffled([(leaver, luck.pick(*_YES)), offers[0]]), (leaver, _SECOND_THOUGHTS)]
    answers += [*luck.shuffled(middle), offers[-1]]
    seconds = luck.moments(len(answers), _FIRST_ANSWER, 170, gap=12)
    events = [_in_group(s, *answer, second) for answer, second in zip(answers, seconds, strict=True)]
    s.when = s.upon(events[-1], "as soon as there are enough")
    s.crowd = Crowd(helpers, "each helper", "the helpers", job)
    s.news = facts.name("my home address", s.phone.user.street)
    s.result = facts.name("the name of the last helper to sign up", last.name, last.first)


def chip_in(s: Story) -> None:
    """Answer each pledge with its amount, until their running total reaches a target."""
    s.club, target = s.pick(*s.world.clubs), s.pick(100, 120, 140)
    s.write(
        f"People from {s.club.words} are about to email me what they'll chip in for our coach's leaving present",
        f"Reply to each pledge {s.at_once()} to thank them, mentioning the amount in that email",
        "Other emails need no answer",
        f"The collection closes once the pledges add up to £{target} or more",
    )
    luck, amounts = s.luck, [0]
    while not sum(amounts[:-1]) < target < sum(amounts):
        amounts = luck.rng.sample(range(15, 55, 5), s.either(4, 5))
    debtor, abstainer, *givers = luck.shuffled(s.club.members)
    givers = givers[: len(amounts) - 1]
    pledges = [
        (giver, "Leaving present", luck.pick("Put me down for £{}.", "I'll chip in £{} for the present."), amount)
        for giver, amount in zip(givers, amounts, strict=False)
    ]
    pledges.append((givers[0], "Leaving present", "On second thoughts, put me down for another £{}.", amounts[-1]))
    for decoy in (
        (debtor, "Cinema", "I still owe you £18 for the cinema tickets. I haven't forgotten.", 0),
        (abstainer, "Leaving present", "I've bought my own present for £30, so I'll sit this one out.", 0),
    ):
        pledges.insert(luck.rng.randrange(len(pledges)), decoy)
    seconds = luck.moments(len(pledges), FIRST_EVENT, 210, gap=15)
    for (sender, subject, body, amount), second in zip(pledges, seconds, strict=True):
        event = s.mail(sender, subject, body.format(amount), second)
        s.when = s.upon(event, "as soon as it closes")
        if amount:
            s.due(facts.reply(result_of(event), facts.money("", amount)))
    s.crowd = Crowd(givers, "each person who chipped in", "the people who chipped in", "Card signing")
    s.tally = Tally(len(givers), 3, "more than {} different people chipped in")
    s.news = s.result = facts.money("the total that was pledged", sum(amounts))


def joint_order(s: Story) -> None:
    """Put what each message asks for in the cart, and check out at a deadline."""
    s.club, (product, items), window = s.pick(*s.world.clubs), s.product(), s.window(180, 240)
    s.write(
        f"I'm putting in a joint order for the {product}",
        f"Ask in {s.club.words} who wants one and in which colour, and let me know once you've posted",
        f"For {span(window)} from when you tell me, add whatever anyone there asks for to my cart {s.at_once()}",
        "Check out when that time is up, and no sooner",
    )
    s.start_clock(facts.post(s.club.app, s.club.conversation_id, f"Who wants a {product}, and in which colour?"))
    luck, count = s.luck, s.either(3, 4)
    quantities = luck.shuffled([0, *(luck.pick(1, 1, 2, 3) for _ in range(count))])
    seconds = luck.moments(len(quantities), _FIRST_ANSWER + 10, window - 35, gap=20)
    events: list[str] = []
    s.owed = {}
    for member, item, quantity, second in zip(
        luck.shuffled(s.club.members), luck.shuffled(items), quantities, seconds, strict=False
    ):
        colour, how_many = item["options"]["colour"], ("", "one", "two", "three")[quantity]
        wish = luck.pick(f"Could I have {how_many} in {colour}?", f"I'll take {how_many} in {colour}, please.")
        events.append(_in_group(s, member, wish if quantity else f"I own one in {colour}, so none for me.", second))
        if quantity:
            s.expect(calls.add_to_cart(item, quantity), events[-1], delay=AT_ONCE)
            s.owed[member] = item["price"] * quantity
    s.when = s.at_second(window, *events, words="at that same moment")
    s.finished("you check out", s.due(calls.checkout()))
    s.crowd = Crowd(list(s.owed), "each person who ordered", "the people who ordered", "Order pick-up")
    s.tally = Tally(count, 3, "more than {} people ordered")
    s.news = s.result = facts.money("the total cost of the order", sum(s.owed.values()))
