"""The figures as a plain-text table that fits 100 columns."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from . import wording
from .conclusion import MODEL_WRITTEN, REHEARSAL
from .schema import OVERALL, Difference, Figures, Score

WIDTH = 100
MOST_DIFFERENCES = 12
_GAP = "  "
_LEAST_NAME_WIDTH = 12


def format_table(figures: Figures) -> str:
    blocks = [_scores(figures.scores), _differences(figures), wrap(f"{figures.conclusion} {figures.evidence}")]
    blocks.append([line for note in figures.notes for line in wrap(note, "* ")])
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def format_brief(figures: Figures) -> str:
    """One line for each team, with a column for each split, and then the answer."""
    ranked = [score for score in figures.scores if score.split == figures.headline_split]
    splits = list(dict.fromkeys(score.split for score in figures.scores))
    rates = {(score.team, score.split): score.pass_at_1 for score in figures.scores}
    teams = list(dict.fromkeys(score.team for score in (*ranked, *figures.scores)))
    columns = [
        [printable(split.removeprefix("builtin:")), *(wording.percent(rates.get((team, split))) for team in teams)]
        for split in splits
    ]
    if any(score.cost for score in ranked):
        costs = {score.team: cost_per_success(score) for score in ranked}
        columns.append(["$/pass", *(costs.get(team, wording.NOTHING) for team in teams)])
    rows = _align(["pass@1", *(f"  {team}" for team in teams)], list(zip(*columns, strict=True))) if teams else []
    notes = [line for note in figures.notes for line in wrap(note, "* ")]
    blocks = [[line for row in rows for line in row], notes, wrap(f"{figures.conclusion} {figures.evidence}")]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def printable(text: str) -> str:
    """Names come from users' files, and must not control the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def wrap(text: str, bullet: str = "") -> list[str]:
    indent = " " * len(bullet)
    return textwrap.wrap(
        printable(text), WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


def cost_per_success(score: Score) -> str:
    if score.errors == score.episodes:
        return wording.NOTHING
    if score.cost_per_episode is None:
        return wording.UNKNOWN if score.cost is None else "no price"
    return wording.spanned(score.cost_per_success, wording.dollars)


def open_episodes(score: Score) -> str:
    counts = [f"{score.undecided:,} undecided"] * bool(score.undecided)
    return ", ".join(counts + [wording.counted(score.errors, "error")] * bool(score.errors))


def _columns(scores: Sequence[Score]) -> dict[str, Callable[[Score], str]]:
    """Only those that say something."""
    columns: dict[str, Callable[[Score], str]] = {
        "passed": lambda s: f"{s.passed}/{s.episodes}",
        "pass@1": lambda s: wording.percent(s.pass_at_1),
        "95% CI": lambda s: wording.interval(s.pass_at_1),
    }
    if (k := scores[0].k) > 1:
        columns[f"pass@{k}"] = lambda s: wording.percent(s.pass_at_k)
        columns[f"pass^{k}"] = lambda s: wording.percent(s.pass_all_k)
    if any(score.deadline_miss_rate for score in scores):
        columns["missed"] = lambda s: wording.percent(s.deadline_miss_rate)
    if any(score.tokens for score in scores):
        columns["tok/pass"] = lambda s: wording.spanned(s.tokens_per_success, wording.quantity)
    if any(score.cost for score in scores):
        columns["$/pass"] = cost_per_success
    return columns


def _scores(scores: Sequence[Score]) -> list[str]:
    if not scores:
        return []
    columns = _columns(scores)
    cells = [list(columns), *([spell(score) for spell in columns.values()] for score in scores)]
    header, *bodies = _align(["team", *(f"  {score.team}" for score in scores)], cells)
    lines = [*header]
    for split, group in groupby(zip(scores, bodies, strict=True), key=lambda pair: pair[0].split):
        members = list(group)
        lines += wrap(_heading(split, [score for score, _ in members]))
        for score, body in members:
            lines += body
            if counts := open_episodes(score):
                lines.append(f"    {counts}")
    if "missed" in columns:
        lines.append("(missed: the share of deadlines)")
    return lines


def _heading(split: str, scores: Sequence[Score]) -> str:
    size = "splits weigh equally" if split == OVERALL else wording.counted(max(s.scenarios for s in scores), "scenario")
    labels = [size, *_labels(scores)]
    return f"{split} ({'; '.join(labels)})"


def _labels(items: Sequence[Score] | Sequence[Difference]) -> Iterator[str]:
    if any(item.stand_in for item in items):
        yield REHEARSAL if all(item.stand_in for item in items) else f"partly {REHEARSAL}"
    if any(item.model_written for item in items):
        yield MODEL_WRITTEN


def _differences(figures: Figures) -> list[str]:
    """The leader against the others. The report and `figures.json` hold every pair."""
    found = [item for item in figures.differences if item.split == figures.headline_split]
    if not found:
        return []
    leader = found[0].team
    found = [item for item in found if item.team == leader]
    shown = found[:MOST_DIFFERENCES]
    cells = [["points", "95% CI", "p", "finding"]] + [
        [
            wording.points(item.difference),
            wording.points_interval(item.difference),
            wording.p_value(item.adjusted_p_value),
            wording.finding(item),
        ]
        for item in shown
    ]
    title = wrap(f"{leader}, paired on {'; '.join([figures.headline_split, *_labels(shown)])}")
    lines = [line for body in _align(["against", *(f"  {item.other}" for item in shown)], cells) for line in body]
    more = [f"  and {len(found) - len(shown)} more in the report"] if len(found) > len(shown) else []
    return [*title, *lines, *more, "(p allows for the number of teams; the intervals don't)"]


def _align(names: Sequence[str], cells: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each row's lines. A name too long for its column stands on lines of its own, so nothing is cut."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    figures = [_GAP.join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in cells]
    names = [printable(name) for name in names]
    room = max(0, WIDTH - len(_GAP) - len(figures[0]))
    width = min(room, max([_LEAST_NAME_WIDTH, *(len(name) for name in names if len(name) <= room)]))
    return [
        [f"{name:{width}}{_GAP}{row}"]
        if len(name) <= width
        else [*textwrap.wrap(name, WIDTH, subsequent_indent="    "), f"{'':{width}}{_GAP}{row}"]
        for name, row in zip(names, figures, strict=True)
    ]
