"""Which scenarios the built-in suite holds, and how to get them."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from ...environment.formats.sources import ScenarioRef
from ...environment.scenarios.scenario import Scenario
from ...protocols.errors import InputError
from .basic import across_apps, surprises, time_reactions, time_schedules, time_silent, untimed
from .drafting.draft import Draft, Family
from .hard.families import AGENT2AGENT, TIME, TWINS, compose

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
HARD_SPLITS = {"time-hard": ("Time", TIME), "agent2agent-hard": ("Execution", AGENT2AGENT)}
_PAIRS_PER_FAMILY = 2
_NAMES = (*SPLITS, *HARD_SPLITS)


def builtin_scenarios(name: str) -> list[ScenarioRef]:
    """The model-written scenarios of one split, of `"all"` (the basic splits but `"demo"`), or with one id.

    `"SPLIT/FAMILY,FAMILY"` keeps some families, where `*` stands for any text, and `"...@SEED"` draws fresh scenarios.
    A split takes its families in turn, so its first scenarios sample them evenly. Each is generated when it is loaded.
    """
    source = name.strip().lower().removeprefix("builtin:")
    place = f"builtin:{source[:100]}"
    chosen, at, seed = source.partition("@")
    if at and not re.fullmatch(r"[a-z0-9-]{1,32}", seed):
        raise InputError(f"{place}: a seed is up to 32 letters, digits and hyphens, and comes last, as in time-hard@7.")
    wanted, slash, families = chosen.partition("/")
    refs = _named(wanted, at + seed, place)
    return _of_families(refs, families.split(","), place) if slash else refs


def _named(wanted: str, seed: str, place: str) -> list[ScenarioRef]:
    if wanted in _NAMES:
        return list(_refs(wanted, seed))
    if wanted == "all":
        return [ref for split in SPLITS if split != "demo" for ref in _refs(split, seed)]
    by_id = {ref.id.removesuffix(seed): ref for split in _NAMES for ref in _refs(split, seed)}
    if wanted in by_id:
        return [by_id[wanted]]
    close = difflib.get_close_matches(wanted[:100], [*_NAMES, "all", *by_id], n=1)
    raise InputError(
        f"{place}: the built-in suite has no such split or scenario. "
        + (f"Did you mean builtin:{close[0]}{seed}? " if close else "")
        + f"Its splits are {', '.join(_NAMES)} and all."
    )


def _of_families(refs: Sequence[ScenarioRef], patterns: Sequence[str], place: str) -> list[ScenarioRef]:
    known, kept = list(dict.fromkeys(ref.family for ref in refs)), set[str]()
    for pattern in (pattern.strip().replace("-", "_")[:100] for pattern in patterns):
        if not (found := [family for family in known if fnmatchcase(family, pattern)]):
            close = difflib.get_close_matches(pattern, known, n=1)
            near = f"*{pattern}*" if pattern and any(pattern in family for family in known) else "".join(close)
            raise InputError(
                f"{place}: it has no family '{pattern}'. "
                + (f"Did you mean {near}? " if near else "")
                + f"Its families are {', '.join(known)}."
            )
        kept.update(found)
    return [ref for ref in refs if ref.family in kept]


@lru_cache(maxsize=64)
def _refs(split: str, seed: str) -> tuple[ScenarioRef, ...]:
    """`seed` is empty, or begins with its `@`."""
    return tuple(
        ScenarioRef(
            scenario_id,
            loader,
            split=f"builtin:{split}{seed}",
            family=family,
            revision=VERSION,
            a2a=float(split.startswith("agent2agent")),
            noise=split == "noise",
        )
        for scenario_id, family, loader in (_hard if split in HARD_SPLITS else _basic)(split, seed)
    )


def _basic(split: str, seed: str) -> Iterator[tuple[str, str, partial[Scenario]]]:
    for number in range(1, SPLITS[split].per_family + 1):
        for family in SPLITS[split].families:
            scenario_id = _numbered(split, family.__name__, number) + seed
            yield scenario_id, family.__name__, partial(generate, split, family, number, seed)


def _hard(split: str, seed: str) -> Iterator[tuple[str, str, partial[Scenario]]]:
    for number in range(1, _PAIRS_PER_FAMILY + 1):
        for twin, letter in enumerate(TWINS):
            for family in HARD_SPLITS[split][1]:
                scenario_id = _numbered(split, family.name, number) + letter + seed
                yield scenario_id, family.name, partial(_generate_hard, split, family.name, number, twin, seed)


def _numbered(split: str, family: str, number: int) -> str:
    return f"{split}-{family.replace('_', '-')}-{number:02}"


def generate(split: str, family: Family, number: int, seed: str = "") -> Scenario:
    """The id is the only seed, so a scenario doesn't depend on which others exist."""
    scenario_id = _numbered(split, family.__name__, number) + seed
    draft = Draft(scenario_id)
    family(draft)
    return draft.scenario(scenario_id, family.__name__, SPLITS[split].tag)


def _generate_hard(split: str, name: str, number: int, twin: int, seed: str) -> Scenario:
    """It takes the family's name, since a composition can't be pickled."""
    tag, families = HARD_SPLITS[split]
    (family,) = (family for family in families if family.name == name)
    return compose(family, _numbered(split, name, number), number, twin, seed, tag)
