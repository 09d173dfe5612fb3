"""Says in plain words what the figures show, and what they don't."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..results.rows import Row
from .schema import OVERALL, Difference, Rate, Score
from .statistics import ALPHA
from .wording import counted, dollars, interval, listed, percent, points, points_interval

REHEARSAL = "rehearsal"
MODEL_WRITTEN = "model-written, not Gaia2"
FEW_CLUSTERS = 6  # with fewer, no sign test can reach 5%
_CLOSE = 0.1


class Answer(NamedTuple):
    conclusion: str
    evidence: str = ""
    winner: str | None = None


def conclude(
    teams: Sequence[str],
    split: str,
    scores: Sequence[Score],
    differences: Sequence[Difference],
    contenders: Sequence[str],
) -> Answer:
    ranked = [score for score in scores if score.split == split]
    if not teams:
        return Answer("No episode has ended yet.")
    if absent := sorted(set(teams) - {score.team for score in ranked}):
        return Answer("No winner yet.", f"{_names(absent)} did not meet every split.")
    best, counts = ranked[0], _open_episodes(ranked)
    rehearsing = "In rehearsal, " if any(score.stand_in for score in ranked) else ""
    if len(ranked) == 1:
        return Answer(
            f"{rehearsing}{_name(best.team)} passes {_share(best)}.",
            f"The 95% interval is {interval(best.pass_at_1)}{f', with {counts}' if counts else ''}.",
        )
    if counts:
        so_far = f"{rehearsing}{_name(best.team)} passes {_result(best)} so far."
        return Answer(f"No winner yet, with {counts}.", so_far)
    proven = {(d.team, d.other): d for d in differences if d.split == split and d.finding == "better"}
    if level := [rival for rival in ranked[1:] if rival.team in contenders]:
        leads = {d.other: d for d in differences if (d.split, d.team) == (split, best.team)}
        answer = _too_close(ranked, level, leads, rehearsing)
    else:
        answer = _clear_lead(ranked, proven[best.team, ranked[1].team].difference, rehearsing)
    gainers = [score for score in ranked if (score.team, score.baseline) in proven]
    return answer._replace(evidence=answer.evidence + (_largest_gain(gainers) if len(ranked) > 2 else ""))


def _clear_lead(ranked: Sequence[Score], lead: Rate, rehearsing: str) -> Answer:
    best, second, *rest = ranked
    return Answer(
        f"{rehearsing}{_name(best.team)} passes most often.",
        f"It passes {_result(best)}. Its lead over {_name(second.team)}{', the next best,' if rest else ''} "
        f"is {_size(lead)}: more than chance explains.",
        winner=best.team,
    )


def _too_close(
    ranked: Sequence[Score], level: Sequence[Score], leads: Mapping[str, Difference], rehearsing: str
) -> Answer:
    best, others = ranked[0], _names([score.team for score in level], joint="or")
    beaten = sum(lead.finding == "better" for lead in leads.values())
    evidence = f"{_name(best.team)} passes {_result(best)}" + (
        f" and beats {counted(beaten, 'team')}" if beaten else ""
    )
    if len(ranked) == 2:
        conclusion = f"the data can't tell {_name(best.team)} apart from {others}."
    else:
        contenders = f"{len(level) + 1 if len(level) + 1 < len(ranked) else 'any'} of the {len(ranked)}"
        conclusion = f"there is no clear winner: {contenders} teams may be best."
        evidence += f", but the data can't tell it apart from {others}"
    close = [score for score in level if _is_close(leads.get(score.team))]
    conclusion = rehearsing + conclusion if rehearsing else conclusion[0].upper() + conclusion[1:]
    return Answer(conclusion, f"{evidence}.{_cheapest([best, *close])} More scenarios, of more kinds, may settle it.")


def _largest_gain(gainers: Sequence[Score]) -> str:
    gains = [(score.gain, score.team) for score in gainers if score.gain]
    if not gains:
        return ""
    gain, team = max(gains, key=lambda pair: pair[0].least)
    return f" {_name(team)} gains most over a single agent on its model: {_size(gain)}."


def _size(difference: Rate) -> str:
    return f"{points(difference).lstrip('+')} points ({points_interval(difference)})"


def _names(teams: Sequence[str], joint: str = "and") -> str:
    return listed([_name(team) for team in teams], joint=joint)


def _name(team: str) -> str:
    return f'"{team}"' if " " in team else team


def _share(score: Score) -> str:
    of = "overall" if score.split == OVERALL else f"of {counted(score.episodes, 'episode')}"
    return f"{percent(score.pass_at_1)} {of}"


def _result(score: Score) -> str:
    return f"{_share(score)} (95% interval {interval(score.pass_at_1)})"


def _open_episodes(scores: Sequence[Score]) -> str:
    undecided, errors = sum(score.undecided for score in scores), sum(score.errors for score in scores)
    parts = [f"{counted(undecided, 'episode')} undecided"] * bool(undecided)
    return listed(parts + [f"{counted(errors, 'episode')} in error"] * bool(errors))


def _is_close(lead: Difference | None) -> bool:
    """A small study rules out few teams, and one that trails far behind is no bargain for that."""
    return lead is not None and (lead.p_value or 0.0) >= ALPHA and lead.difference.least <= _CLOSE + 1e-9


def _cheapest(scores: Sequence[Score]) -> str:
    """Among teams that score alike, cost is the next thing to choose by."""
    priced = [score for score in scores if score.cost_per_episode is not None]
    costs = sorted((span.least, score.team) for score in priced if (span := score.cost_per_success))
    if len(costs) < 2 or costs[0][0] == costs[1][0]:
        return ""
    among = f"Of those {'with a price and ' * (len(priced) < len(scores))}within {_CLOSE * 100:.0f} points of the top"
    return f" {among}, {_name(costs[0][1])} cost least per success ({dollars(costs[0][0])})."


def _call_notes(rows: Sequence[Row]) -> Iterator[str]:
    calls, failed, estimated = Counter[str](), Counter[str](), Counter[str]()
    for part in (part for row in rows for part in row.metrics.spend):
        calls[part.model] += part.calls
        failed[part.model] += part.failed_calls
        estimated[part.model] += part.estimated_calls

    def by_model(counts: Counter[str]) -> str:
        return "; ".join(f"{model}, {count:,} of {calls[model]:,}" for model, count in sorted((+counts).items()))

    if failed.total():
        yield f"Failed model calls: {by_model(failed)}. Where the team has another model, that one took over."
    if estimated.total():
        yield f"Tokens and cost are estimates for the calls that reported no usage: {by_model(estimated)}."


def _growth_notes(rows: Sequence[Row]) -> Iterator[str]:
    met: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for row in rows:
        met[row.team].add((row.split, row.scenario_id))
    if len(set(map(frozenset, met.values()))) > 1:
        yield "The teams did not all meet the same scenarios. Go by the paired differences, which use the shared ones."
    # A team keeps its name when the folder grows, so the name may leave out what tells it from the newcomers.
    examples = {row.team: row for row in rows}
    for team, row in sorted(examples.items()):
        model = row.planner_model
        longer = (other for name, other in examples.items() if name.startswith(f"{team} "))
        if model and model not in team and any(other.planner_model != model for other in longer):
            yield f"{_name(team)} has {model} as its planner's model."


def notes_on(rows: Sequence[Row], scores: Sequence[Score], planned: int | None) -> Iterator[str]:
    per_split = [score for score in scores if score.split != OVERALL]
    if planned is not None and planned > len(rows):
        yield (
            f"Unfinished: {len(rows):,} of {counted(planned, 'planned episode')} have ended, and only those are "
            "counted. The same command runs the rest."
        )
    if undecided := sum(score.undecided for score in per_split):
        yield (
            f"{counted(undecided, 'episode')} undecided, so rates are ranges. A judge model can settle them: "
            "onbeat verify DIR --judge MODEL"
        )
    if capped := sum(row.verdict == "error" and "spending cap was reached" in row.reason for row in rows):
        yield (
            f"The spending cap stopped or left out {counted(capped, 'episode')}, so rates are ranges, and costs and "
            "times are those of the others. Raise --max-cost and give the same --out to play them."
        )
    if errors := sum(score.errors for score in per_split) - capped:
        reasons = [
            row.reason for row in rows if row.verdict == "error" and "spending cap was reached" not in row.reason
        ]
        commonest = max(sorted(set(reasons)), key=Counter(reasons).__getitem__, default="")
        yield (
            f"{counted(errors, 'episode')} ended in error, which is no failure of the team, so rates are ranges, "
            "and costs and times are those of the others. The same command with the same --out tries them again."
            + (f" The commonest reason: {' '.join(commonest.split())[:200]!r}" if commonest else "")
        )
    yield from _call_notes(rows)
    yield from _growth_notes(rows) if planned is None or planned <= len(rows) else ()
    if any(score.stand_in for score in scores):
        yield (
            f"{REHEARSAL.capitalize()}: stand-in models took part. Their figures measure orchestration, "
            "never a model's quality, tokens or price."
        )
    if any(score.model_written for score in scores):
        yield f"The built-in scenarios are {MODEL_WRITTEN}: don't compare their scores with published ones."
    few = sorted({score.split for score in per_split if score.clusters < FEW_CLUSTERS})
    if few and len({score.team for score in scores}) > 1:
        yield (
            f"Fewer than {FEW_CLUSTERS} independent scenarios or families in {listed(few)}: "
            "too few to tell any two teams apart there."
        )
    if any(row.metrics.cost is None for row in rows):
        yield (
            "A model has no known price, so its team's cost is unknown. Give it with --price IN,OUT, or as the "
            "model's input_price and output_price."
        )
    if cut := sum(score.cut_calls for score in per_split if not score.stand_in):
        yield f"Tokens and cost leave out {counted(cut, 'call')} closed before a reply, which a provider may bill."
