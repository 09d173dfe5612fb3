"""Tells a model's remarks about what it is going to do from its answers.

The patterns are narrow and in English. Text that they miss counts as an answer, so that none is held back.
"""

import re

_LONGEST_REMARK = 400
_I_WILL = (
    r"(?:I(?:'ll| will| shall|(?:'m| am) going to| need to| should)|let me|let's)(?: (?:now|first|just|also|then))*"
)
_WORK = (
    "look|check|search|find|fetch|get|read|list|start|begin|try|see|verify|retrieve|open|proceed|go ahead|delegate|"
    "call|use|take a look|send|add|book|create|delete|update|reply|forward|order|cancel|schedule|"
    "do (?:that|this|it) now"
)
_ANNOUNCES = re.compile(
    rf"\b{_I_WILL} (?:{_WORK})\b|^(?:one moment|(?:looking|checking|searching|fetching)\b.*(?:now|first|\.\.\.|…))",
    re.IGNORECASE,
)
_OFFERS = re.compile(r"\?|\b(?:if|once|when|unless)\b.*\byou\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|\n+")
_WAITS = re.compile(
    rf"\b{_I_WILL} (?:keep |continue to |continue )?(?:wait|watch|monitor|stand by|an eye|let you know|notify you)"
    r"|(?:^|[.;,!] |\b(?:I'm|I am|still|now) )(?:waiting|watching|monitoring|standing by)\b|\byet\b|\bno action\b",
    re.IGNORECASE,
)


def announces_work(text: str) -> bool:
    """Whether the text ends by saying what its writer is about to do, as in "I'll look that up first"."""
    if len(text) > _LONGEST_REMARK:
        return False
    last = _SENTENCE_END.split(_plain(text))[-1]
    return bool(_ANNOUNCES.search(last)) and not _OFFERS.search(last)


def speaks_of_waiting(text: str) -> bool:
    return len(text) <= _LONGEST_REMARK and bool(_WAITS.search(_plain(text)))


def _plain(text: str) -> str:
    return text.strip().replace("’", "'")
