"""The functions that rehearsal's programs define for themselves. A program holds those that it uses.

Each part of a plan is a task. It gives a value, or a moment as `{"time": ...}`, or `NEVER`.
"""

import re

_SOURCE = """
NEVER = ["never"]

questions = {}

taken = set()

def start(work):
    return asyncio.create_task(work)

def is_never(task):
    return task.done() and task.result() is NEVER

async def either(*tasks):
    if not any(task.done() for task in tasks):
        await asyncio.wait(list(tasks), return_when=asyncio.FIRST_COMPLETED)

async def now_known(value):
    return value

def step(make, *inputs):
    async def run():
        while not any(map(is_never, inputs)):
            waiting = [task for task in inputs if not task.done()]
            if not waiting:
                try:
                    work = make(*[task.result() for task in inputs])
                except (LookupError, ValueError, TypeError, AttributeError):
                    return NEVER
                return await work
            await either(*waiting)
        return NEVER
    return start(run())

def value(make, *inputs):
    return step(lambda *known: now_known(make(*known)), *inputs)

async def retried(attempt):
    for _ in range(4):
        try:
            return await attempt()
        except RuntimeError:
            pass
    return await attempt()

async def read(attempt, moment=task_began):
    await sleep_until(moment)
    try:
        return await retried(attempt)
    except RuntimeError:
        return NEVER

async def read_at_first(tool):
    listing = await retried(tool)
    for change in reversed(await changes(tool).all(now())):
        for record in listing.values() if isinstance(listing, dict) else listing:
            if change["kind"] == "changed" and record == change["record"]:
                record.update(change["was"])
    return listing

async def ask(question, about):
    key = question + repr(about)
    if key not in questions:
        questions[key] = start(judge(question, about, {"type": "object"}))
    return (await questions[key]).get("answer", NEVER)

async def seek(question, *places):
    for place in places:
        shown = await place
        found = NEVER if shown is NEVER else await ask(question, [shown])
        if found is not NEVER:
            return found
    return await ask(question, [])

def receipt(name, args, by):
    for number, made in enumerate(writes()):
        if made["tool"] == name and made["time"] <= by and number not in taken:
            if all(made["args"].get(key) == args[key] for key in args):
                taken.add(number)
                return made

async def caught_up():
    await asyncio.sleep(0.2)
    while any(not task.done() for task in questions.values()):
        await asyncio.wait(list(questions.values()))
        await asyncio.sleep(0.2)

async def comes_first(event, moment):
    await either(event, start(sleep_until(moment)))
    if not event.done():
        await caught_up()
    return event.done() and not is_never(event) and event.result()["time"] < moment

async def write(tool, name, args, moment, unless=None):
    if unless and await unless(moment):
        return NEVER
    is_scheduled = now() < moment < handed_over
    await sleep_until(max(task_began, moment + is_scheduled))
    made = receipt(name, args, now() if is_scheduled else written_at)
    if not made:
        result = await retried(lambda: tool(**args))
        made = receipt(name, args, now()) or {"time": now(), "result": result}
    return made

batches = {}

async def consult(executor, kind, request):
    async def send():
        await asyncio.sleep(0.05)
        brief = {"goals": [], "known": {}, "calls": []}
        for one in batches.pop((executor, kind)):
            brief["goals"] += one.get("goals", [])
            brief["calls"] += one.get("calls", [])
            brief["known"].update(one.get("known", {}))
        report = await delegate(executor, "Your part of the plan.", {"rehearsal": brief})
        return json.loads(report["summary"])
    if (executor, kind) not in batches:
        batches[executor, kind] = []
        questions[executor + kind] = questions[str(len(questions))] = start(send())
    batches[executor, kind].append(request)
    return await questions[executor + kind]

async def found_by(executor, key, known):
    found = (await consult(executor, "find", {"goals": [key], "known": known}))["known"].get(key)
    return found[0] if isinstance(found, list) else NEVER

async def read_by(executor, name, args):
    return (await consult(executor, name, {"calls": [[name, args]]}))["read"]

async def write_by(executor, name, args, moment, unless=None):
    if unless and await unless(moment):
        return NEVER
    await sleep_until(max(task_began, moment))
    listed = name.replace("__", ".", 1)
    made = receipt(listed, args, now() if moment < handed_over else written_at)
    if not made:
        await consult(executor, "write", {"calls": [[name, args]]})
    return made or receipt(listed, args, now()) or NEVER

rounds_begun = [0]

def next_round():
    rounds_begun[0] += 1
    return rounds_begun[0]

async def tell(content):
    await message_user(content)

async def all_of(*tasks):
    ends = [await task for task in tasks]
    return {"time": max([0] + [end["time"] for end in ends if end is not NEVER])}

async def first_of(*tasks):
    while True:
        times = [task.result()["time"] for task in tasks if task.done() and not is_never(task)]
        waiting = [task for task in tasks if not task.done()]
        if not waiting or (times and min(times) <= now()):
            return {"time": min(times)} if times else NEVER
        await either(*waiting, *[start(sleep_until(time)) for time in times])

async def happened(task):
    moment = await task
    if moment is not NEVER:
        await sleep_until(moment["time"])
    return moment is not NEVER

async def each(items, body):
    return await value(lambda *found: list(found), *[body(item) for item in items])

async def for_each(items, body):
    return {"time": (await all_of(*[body(item) for item in items]))["time"], "records": items}

def records_in(data, field, ids):
    if isinstance(data, dict):
        if field in data:
            return [{**ids, **data}]
        ids = {**ids, **{key: data[key] for key in data if key.endswith("_id")}}
        data = list(data.values())
    return [found for item in data for found in records_in(item, field, ids)] if isinstance(data, list) else []

def changed(feed, kinds, first=None):
    async def take(until):
        if first:
            return first.pop(0)
        while change := await feed.next(until):
            if change["kind"] in kinds:
                parent = change.get("parent") or {}
                ids = {key: parent[key] for key in parent if key.endswith("_id")}
                return change["time"], {**ids, **change["record"]}
    return take

async def follow_states(feed, look, field, since, *rest):
    first = [(since, record) for record in records_in(await retried(look), field, {})]
    return await follow(changed(feed, ("added", "changed"), first), *rest)

def announced(feed, match, look=None, field=""):
    seen = []
    async def take(until):
        while notice := await feed.next(until):
            if match.lower() not in notice["text"].lower():
                continue
            if not look:
                return notice["time"], notice["data"]
            found = [record for record in records_in(await retried(look), field, {}) if record[field] not in seen]
            found = [one for one in found if all(str(said) in str(one) for said in notice["data"].values())]
            if found:
                seen.append(found[0][field])
                return notice["time"], found[0]
    return take

def dated(feed, match, look, field):
    seen, shown = [], []
    def new_at(time):
        return [one for one in shown if abs(one["timestamp"] - time) < 0.6 and one[field] not in seen]
    async def take(until):
        while notice := await feed.next(until):
            if match.lower() in notice["text"].lower():
                if not new_at(notice["time"]):
                    shown.extend(records_in(await look(), field, {}))
                for record in new_at(notice["time"]):
                    seen.append(record[field])
                    return record["timestamp"], record
    return take

def end_of(closes):
    return closes.result()["time"] if closes and closes.done() and not is_never(closes) else None

async def follow(take, tests, closes=None, distinct="", before=None):
    await asyncio.sleep(0.01)
    coming = start(take(end_of(closes)))
    if closes and not closes.done():
        await either(coming, closes)
        if end_of(closes):
            await either(coming, start(sleep_until(end_of(closes) + 0.2)))
            if not coming.done():
                await caught_up()
            if not coming.done():
                return None
    change = await coming
    if not change:
        return None
    async def sift(time, record):
        keeps = True
        for test in tests:
            keeps = await test(record) if keeps and keeps is not NEVER else False
            record = {**record, **keeps} if isinstance(keeps, dict) and "said" in keeps else record
        kept = await before if before else []
        is_new = not distinct or all(other[distinct] != record[distinct] for _, other in kept)
        is_inside = time <= (end_of(closes) or time) + 0.5
        return kept + [(time, record)] if keeps and keeps is not NEVER and is_new and is_inside else kept
    kept = start(sift(*change))
    return kept, start(follow(take, tests, closes, distinct, kept))

def event_of(kept):
    return {"time": kept[-1][0] if kept else 0, "records": [record for _, record in kept]}

async def nth(link, count, test=None):
    while link:
        event = event_of(await link[0])
        if len(event["records"]) >= count and (not test or test(event["records"])):
            return event
        link = await link[1]
    return NEVER

async def gathered(link):
    kept = []
    while link:
        kept, link = await link[0], await link[1]
    return event_of(kept)["records"]

async def on_each(link, body, closes=None, quiet=None):
    kept, rounds, end = [], [], None
    while link:
        so_far = await link[0]
        if len(so_far) > len(kept):
            if end and so_far[-1][0] > end:
                break
            kept = so_far
            rounds.append(body(event_of(kept)))
            end = quiet and max((await rounds[-1])["time"], kept[-1][0]) + quiet
        if end:
            await either(link[1], start(sleep_until(end)))
            if not link[1].done():
                await caught_up()
        link = None if end and not link[1].done() else await link[1]
    last = await all_of(*rounds)
    return {**event_of(kept), "time": max(last["time"], end or end_of(closes) or 0)}
"""
HELPERS = {re.findall(r"(\w+)(?:\(| =)", text)[0]: text for text in _SOURCE.strip().split("\n\n")}


def helpers_for(code: str) -> list[str]:
    """Those that the code uses, and those that they use."""
    used: set[str] = set()
    while new := HELPERS.keys() & set(re.findall(r"""(?<![\w.'"])\w+(?![\w'"])""", code)) - used:
        used |= new
        code = "\n".join(HELPERS[name] for name in new)
    return [text for name, text in HELPERS.items() if name in used]
