"""The hard families, each a few mechanisms in a row, and how a scenario is made from one."""

from dataclasses import dataclass
from random import Random

from ....environment.scenarios.scenario import Scenario
from .mechanisms.canvassing import chip_in, joint_order, quorum, rsvp
from .mechanisms.errands import day_off, new_number, reorder, tidy
from .mechanisms.hearing import dropouts, dues, expenses, neighbours, new_time, presents, returns, shortlist
from .mechanisms.sequels import (
    announce,
    bill,
    cab,
    fork,
    gifts,
    go_ahead,
    group,
    later,
    meet,
    move,
    nudge,
    pass_on,
    tell,
    viewing,
)
from .mechanisms.waiting import ask_around, chase, settle
from .mechanisms.watching import invitations, invoices, new_flats, price_drop, rent_rises
from .story import Mechanism, Story
from .world.universe import UNIVERSES, universe

TWINS = "ab"


@dataclass(frozen=True)
class Composition:
    mechanisms: tuple[Mechanism, ...]
    has_deadline: bool = False

    @property
    def name(self) -> str:
        return "_".join(mechanism.__name__ for mechanism in self.mechanisms)


def _of(*mechanisms: Mechanism) -> Composition:
    return Composition(mechanisms)


def _hurried(*mechanisms: Mechanism) -> Composition:
    return Composition(mechanisms, has_deadline=True)


TIME = (
    _of(rsvp, cab, later(tell)),
    _of(invoices, fork),
    _of(quorum, meet, tell),
    _of(new_flats, viewing, later(pass_on)),
    _of(chip_in, group),
    _of(chase, tell),
    _of(invitations, meet),
    _of(joint_order, later(bill)),
    _of(settle, move, cab),
    _of(rent_rises, viewing, later(fork)),
    _of(ask_around, meet, tell, later(pass_on)),
    _of(price_drop, bill),
    _of(rsvp, go_ahead),
    _of(quorum, chase, tell),
    _of(chip_in, meet, later(announce)),
    _of(invitations, tell, later(pass_on)),
    _of(joint_order, announce, later(meet)),
    _of(settle, tell),
    _of(new_flats, fork, viewing),
    _of(rsvp, nudge, group),
    _of(invoices, pass_on, later(fork)),
    _of(chase, group, later(cab)),
    _of(quorum, price_drop, tell),
    _of(rent_rises, later(pass_on), viewing),
    _of(ask_around, chase, tell, pass_on),
    _of(price_drop, announce, later(meet), bill),
    _of(chip_in, fork, later(tell)),
    _of(rsvp, gifts, later(pass_on)),
    _of(settle, move, later(group)),
    _of(joint_order, bill, later(fork)),
    _of(invitations, fork, group),
    _of(quorum, group, gifts, later(announce)),
    _of(rsvp, chase, group),
    _of(new_flats, pass_on, later(fork)),
    _of(chase, pass_on, later(tell)),
    _of(settle, cab, later(tell)),
    _of(chip_in, meet, chase, tell),
    _of(ask_around, tell, later(pass_on)),
    _of(rsvp, price_drop, bill),
    _of(joint_order, chase, group),
)

AGENT2AGENT = (
    _hurried(dropouts, cab, tell),
    _of(dues, bill, pass_on, tidy),
    _hurried(shortlist, viewing, pass_on),
    _of(new_time, move, tell),
    _hurried(returns, fork, day_off),
    _of(neighbours, group, gifts, meet),
    _hurried(presents, pass_on, tidy),
    _of(expenses, pass_on, tidy, reorder),
    _of(dropouts, group, gifts, cab),
    _hurried(dues, bill, announce, meet),
    _of(shortlist, fork, new_number),
    _hurried(new_time, move, cab, group),
    _of(returns, pass_on, new_number),
    _hurried(neighbours, tell, meet, reorder),
    _of(presents, fork, day_off),
    _hurried(expenses, pass_on, day_off, new_number),
    _hurried(dropouts, go_ahead, tidy),
    _of(dues, bill, fork, day_off),
    _hurried(shortlist, viewing, reorder),
    _of(new_time, tell, cab),
    _hurried(returns, pass_on, tidy),
    _of(neighbours, tell, fork, day_off),
    _hurried(presents, fork, new_number, day_off),
    _of(dropouts, tell, meet, pass_on),
    _hurried(dues, meet, bill, reorder),
    _of(shortlist, viewing, fork, tidy),
    _hurried(new_time, move, pass_on, tidy),
    _of(neighbours, gifts, tell, announce),
    _hurried(dropouts, gifts, tell),
    _of(returns, fork, reorder),
    _hurried(neighbours, group, announce, tidy),
    _of(new_time, move, group, day_off),
    _hurried(dues, bill, fork, new_number),
    _of(dropouts, go_ahead, reorder, day_off),
    _hurried(shortlist, pass_on, day_off),
    _of(presents, pass_on, new_number, tidy),
    _hurried(new_time, tell, pass_on),
    _of(dues, bill, meet, pass_on),
    _hurried(neighbours, meet, tell, fork),
    _of(dropouts, cab, group, tidy),
)


def compose(family: Composition, pair: str, number: int, twin: int, seed: str, tag: str) -> Scenario:
    """One twin of a family's `number`th pair, whose id without a letter is `pair`. `seed` also picks the universes."""
    world = universe(seed, (Random(family.name).randrange(UNIVERSES) + number) % UNIVERSES)
    story = Story(world, pair + seed, twin)
    for mechanism in family.mechanisms:
        mechanism(story)
    # A minute for each mechanism, which keeps a deadline within the span of Gaia2's windows.
    story.end(60 * len(family.mechanisms) if family.has_deadline else None)
    return story.scenario(pair + TWINS[twin] + seed, family.name, tag)
