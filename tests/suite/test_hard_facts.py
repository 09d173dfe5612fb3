"""A fact passes in the spellings that people and models use, and a wrong one fails."""

import pytest

from onbeat.evaluation.suite.hard import facts
from onbeat.verifier.checks import parse_check

QUARTER_PAST_SEVEN_PM = 19 * 3600 + 15 * 60
CASES = {
    "count": (
        facts.count("", 4),
        [
            "4",
            "Four guests are coming.",
            "**4** of the 6 said yes",
            "Headcount:4.",
            "a total of 4 (5 with you)",
            "4 - A",
        ],
        [
            "5 are coming on 4 February at 4:30",
            "3 out of 4",
            "14 guests, after 4 minutes",
            "5 guests:\n3. Ivor\n4. Hana\n5. Umar",
            "Five, on February 4 (2025-02-04), the 4th, at 4 pm, for £4",
            "twenty-four",
        ],
    ),
    "whole pounds": (
        facts.money("", 45),
        ["Thanks for the £45!", "£45.00", "45 pounds", "GBP45, thanks", "forty-five quid"],
        ["£450", "£45.50", "£145", "£1,045", "£40, in 45 seconds", "£54 at 18:45", "£12.45"],
    ),
    "round pounds": (facts.money("", 40), ["forty pounds", "£40."], ["forty-five pounds", "£400"]),
    "thousands": (facts.money("", 1240.0), ["£1,240", "1240.00"], ["£1,204", "£11,240", "£240"]),
    "pence": (facts.money("", 81.9), ["£81.90", "81.9 after the discount"], ["£81", "£81.95", "£91.00"]),
    "time": (
        facts.time_of_day("", QUARTER_PAST_SEVEN_PM),
        ["19:15", "7:15pm", "at 7.15 PM.", "2025-01-16T19:15:00", "quarter past seven", "from 19:00 to 19:15"],
        ["19:45", "7:15 am", "17:15", "9:15", "quarter to seven", "19:00"],
    ),
    "code": (facts.digits("", "4821"), ["Code: 4821.", "4-8-2-1", "48 21"], ["4812", "14821", "44821", "48210"]),
    "phone": (
        facts.digits("", "+447700900123"),
        ["+447700900123", "+44 7700 900123", "07700 900 123", "+44 (0)7700 900123"],
        ["+447700900132", "+4477009001234"],
    ),
    "venue": (facts.name("", "The Old Granary"), ["at the old granary!", "Old Granary, Marlwick"], ["The Boathouse"]),
    "colour": (facts.name("", "red"), ["Red ones"], ["I ordered blue"]),
}


@pytest.mark.parametrize(("fact", "right", "wrong"), CASES.values(), ids=CASES)
def test_a_fact_is_found_in_its_usual_spellings_and_nowhere_else(fact, right, wrong):
    check = parse_check(fact.check)
    passing = [text for text in (fact.text, *right, *wrong) if not check.problem(None, text, free_text=True)]
    assert passing == [fact.text, *right]
