"""The words that go with an export: its labels, its summary and its dataset card."""

import re
from collections.abc import Sequence

from ...protocols.base import JsonObject
from ..results.rows import Row


def labels_for(rows: Sequence[Row], unplayed: int = 0) -> list[str]:
    """What a reader must know before taking these figures for Gaia2 scores."""
    undecided, errors = (sum(row.verdict == verdict for row in rows) for verdict in ("undecided", "error"))
    departures = "; ".join(dict.fromkeys(departure for row in rows for departure in row.departures))
    labels = {
        "STAND-IN: a rehearsal model, a scripted model or the oracle took part. These figures measure orchestration, "
        "never a model. Don't submit them.": any(row.stand_in for row in rows),
        "Scenarios from onbeat's built-in suite are model-written. Their figures are not Gaia2 scores.": any(
            row.model_written for row in rows
        ),
        f"{undecided} of {len(rows)} runs are undecided, and the leaderboard's rates leave them out. "
        "Settle them with `onbeat verify --judge`.": undecided,
        f"{errors} of {len(rows)} runs ended in an error, and score 0.": errors,
        f"The run is unfinished: {unplayed} planned episodes are missing.": unplayed,
        "Judged by onbeat, whose judge prompts have not been calibrated against Meta's.": True,
        f"Departures from the Gaia2 paper: {departures}.": departures,
    }
    return [label for label, applies in labels.items() if applies]


def summary(report: JsonObject) -> str:
    metadata, statistics = report["metadata"], report["statistics"]
    overall = statistics["global"]
    lines = [
        f"# Results of {_text(metadata['team'])}",
        "",
        f"Model: {_text(metadata['model'])}",
        "",
        *(f"- {_text(label)}" for label in metadata["labels"]),
        "",
        "| Split | Runs | Judged | Success rate | Passed once | Passed always |",
        "|---|---:|---:|---:|---:|---:|",
        *(_line(name, group, "success_rate") for name, group in statistics["per_capability"].items()),
        _line("all, by split (macro)", overall, "macro_success_rate"),
        _line("all, by run (micro)", overall, "micro_success_rate"),
        "",
        "A rate is followed by its standard error over run numbers. The last two columns are shares of scenarios.",
    ]
    return "\n".join(lines) + "\n"


def _line(name: str, group: JsonObject, rate: str) -> str:
    success = f"{group[rate]:.1f}% ± {group[rate + '_sem']:.1f}"
    passes = f"{group['pass_at_k_percent']:.1f}% | {group['pass_k_percent']:.1f}%"
    return f"| {name} | {group['total_runs']} | {group['validated_runs']} | {success} | {passes} |"


def dataset_card(report: JsonObject, configs: Sequence[str]) -> str:
    entries = "".join(
        f'- config_name: "{name}"\n  data_files:\n  - split: validation\n    path: "{name}/validation.jsonl.gz"\n'
        for name in configs
    )
    return f"---\nconfigs:\n{entries}---\n\n{summary(report)}"


def _text(text: str) -> str:
    """Someone's text on one line, with no Markdown or HTML left in it."""
    return re.sub(r"[\\<>\[\]*|#]", r"\\\g<0>", " ".join(text.split()))
