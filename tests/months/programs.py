"""Programs that file things for weeks, most of them with a bug; and how a planner mends one."""

import re

BUGS = {
    "": "pass",
    "crash": "raise ValueError('A bug.')",
    "loop": "while True: now()",
    "spin": "while True: pass",
    "flood": "while True: await Desk.file(items=[ID])",
}
_WEIGHTS = (30, 60, 2, 1, 7)  # loops cost real seconds

_COMMON = """\
ID = {id!r}
done = []
async def file(token):
    try:
        await Desk.file(items=[token])
    except RuntimeError as error:
        if "unknown" in str(error):
            await wake({{"unknown": token}})
    done.append(token)
    if len(done) == {after}:
        {bug}  # the bug
"""
_TICKING = """\
for tick in {ticks}:
    try:
        await sleep_until(tick)
    except TimeoutError:
        continue
    await file(ID + "@" + stamp(tick).replace(" ", "T"))
"""
_FOLLOWING = """\
left = []
feed = notifications("Siren", since={since})
left = sorted(left + [each["text"] for each in await feed.all(until=now())], key=lambda token: int(token[5:]))
while True:
    token = left.pop(0) if left else (await feed.next())["text"]
    if token not in done:
        await file(token)
        if len(done) % 45 == 0:
            try:
                await sleep_until(now() + 1800)
            except TimeoutError:
                pass
"""


def draw(dice, id, ticks, now, floods):
    """Its bug, and its code. It files something at each tick, or with None for each notification."""
    bug = dice.choices(list(BUGS), _WEIGHTS if floods else (1, 2, 0, 0, 0))[0]
    body = _FOLLOWING.format(since=now) if ticks is None else _TICKING.format(ticks=ticks)
    return bug, _COMMON.format(id=id, after=dice.choice([1, 2, 3]), bug=BUGS[bug]) + body


def mended(code, unread):
    """It starts from the top, so it comes to every write again."""
    return re.sub(r"\S.*  # the bug", "pass", code).replace("left = []", f"left = {unread}")
