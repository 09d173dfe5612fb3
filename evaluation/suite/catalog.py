"""Which scenarios the built-in suite holds, and how to get them."""

import difflib
from dataclasses import dataclass
from functools import cache, partial

from ...environment.formats.sources import ScenarioRef
from ...environment.scenarios.scenario import Scenario
from ...protocols.errors import InputError
from .basic import across_apps, surprises, time_reactions, time_schedules, time_silent, untimed
from .drafting.draft import Draft, Family

VERSION = "1"
"""Raised whenever any scenario changes, since scores on two versions can't be compared."""


@dataclass(frozen=True)
class Split:
    tag: str
    """The Gaia2 capability whose rules apply."""
    per_family: int
    families: tuple[Family, ...]


SPLITS = {
    "time": Split(
        "Time",
        8,
        (
            time_reactions.each_email,
            time_schedules.follow_up,
            time_schedules.collect,
            time_silent.new_listing,
            time_schedules.from_the_start,
            time_reactions.report_then_act,
            time_schedules.timeout,
            time_schedules.repeat,
            time_reactions.quorum,
            time_silent.price_drop,
            time_reactions.remind_until,
            time_reactions.cancelled_cab,
            time_schedules.deadline,
            time_reactions.order_on_request,
            time_silent.rent_changes,
            time_reactions.quiet_period,
            time_schedules.escalation,
            time_reactions.overlapping_timers,
            time_silent.stock_checks,
            time_schedules.clock_time,
        ),
    ),
    "agent2agent": Split(
        "Execution",
        16,
        (
            across_apps.moved_meeting,
            across_apps.cab_for_guest,
            across_apps.birthday_gift,
            across_apps.safest_flat,
            across_apps.call_it_off,
            across_apps.unpaid_dues,
            across_apps.new_number,
            across_apps.group_for_event,
            across_apps.unwanted_order,
            across_apps.cab_expenses,
        ),
    ),
    "execution": Split(
        "Execution", 6, (untimed.tidy_inbox, untimed.shortlist, untimed.cheapest_basket, untimed.postpone_lessons)
    ),
    "search": Split(
        "Search", 6, (untimed.count_contacts, untimed.who_recommended, untimed.time_together, untimed.door_code)
    ),
    "adaptability": Split(
        "Adaptability",
        6,
        (surprises.counter_proposal, surprises.order_falls_through, surprises.change_of_mind, surprises.vetoed_flat),
    ),
    "ambiguity": Split(
        "Ambiguity", 6, (surprises.two_namesakes, surprises.two_events, surprises.two_brands, surprises.sold_out)
    ),
    "noise": Split(
        "Execution",
        4,
        (
            untimed.tidy_inbox,
            across_apps.birthday_gift,
            untimed.shortlist,
            across_apps.call_it_off,
            untimed.cheapest_basket,
            across_apps.moved_meeting,
        ),
    ),
    "demo": Split(
        "Time",
        1,
        (
            time_reactions.order_on_request,
            time_reactions.report_then_act,
            time_reactions.cancelled_cab,
            time_schedules.timeout,
        ),
    ),
}


def builtin_scenarios(name: str) -> list[ScenarioRef]:
    """The model-written scenarios of one split, of `"all"` (every split but `"demo"`), or with one id.

    A split takes its families in turn, so its first scenarios sample them evenly. Each is generated when it is loaded.
    """
    wanted = name.strip().lower().removeprefix("builtin:")
    if wanted in SPLITS:
        return list(_refs(wanted))
    if wanted == "all":
        return [ref for split in SPLITS if split != "demo" for ref in _refs(split)]
    by_id = {ref.id: ref for split in SPLITS for ref in _refs(split)}
    if wanted in by_id:
        return [by_id[wanted]]
    close = difflib.get_close_matches(wanted[:100], [*SPLITS, "all", *by_id], n=1)
    raise InputError(
        f"builtin:{wanted[:100]}: the built-in suite has no such split or scenario. "
        + (f"Did you mean builtin:{close[0]}? " if close else "")
        + f"Its splits are {', '.join(SPLITS)} and all."
    )


@cache
def _refs(split: str) -> tuple[ScenarioRef, ...]:
    return tuple(
        ScenarioRef(
            _scenario_id(split, family, number),
            partial(generate, split, family, number),
            split=f"builtin:{split}",
            family=family.__name__,
            revision=VERSION,
            a2a=float(split == "agent2agent"),
            noise=split == "noise",
        )
        for number in range(1, SPLITS[split].per_family + 1)
        for family in SPLITS[split].families
    )


def _scenario_id(split: str, family: Family, number: int) -> str:
    return f"{split}-{family.__name__.replace('_', '-')}-{number:02}"


def generate(split: str, family: Family, number: int) -> Scenario:
    """The id is the only seed, so a scenario doesn't depend on which others exist."""
    scenario_id = _scenario_id(split, family, number)
    draft = Draft(scenario_id)
    family(draft)
    return draft.scenario(scenario_id, family.__name__, SPLITS[split].tag)
