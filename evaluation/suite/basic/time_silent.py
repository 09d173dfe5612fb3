"""Time families about changes that raise no notification at Gaia2's usual level, so the agent has to look."""

from ..drafting import calls
from ..drafting import vocabulary as words
from ..drafting.calls import Call, result_of
from ..drafting.draft import Draft, bare_answer
from ..drafting.graph import AT_ONCE
from ..drafting.phone import ZIP_CODES
from ..drafting.wording import listing, span

# A change that shows only against a baseline comes no sooner, which leaves time to take one.
_BASELINE = 40


def new_listing(d: Draft) -> None:
    """Poll for new records, and act at once on each that fits."""
    district, elsewhere = d.rng.sample(words.DISTRICTS, 2)
    bedrooms, budget, window = d.rng.randint(2, 3), d.pick(1300, 1400, 1500), d.window(180)
    d.phone.flat(district, bedrooms, budget - 150)
    task = d.ask(
        d.pick("Good flats go in moments here", "I keep missing out on flats"),
        f"Watch RentAFlat for the next {span(window)}, and {d.at_once()} save each newly listed flat in {district} "
        f"with exactly {bedrooms} bedrooms and a rent under {budget}",
        "Leave alone the ones that are already listed",
        f"When the {span(window)} are up, and not before, tell me how many you saved, as a number in digits "
        "and nothing else",
    )
    fitting = [(district, bedrooms, budget - 25 * d.rng.randint(1, 8)) for _ in range(d.rng.randint(1, 2))]
    misses = [
        (elsewhere, bedrooms, budget - 100),
        (district, bedrooms - 1, budget - 200),
        (district, bedrooms, budget + 75),
    ]
    flats = d.shuffled(fitting + d.rng.sample(misses, 2))
    saved: list[str] = []
    for flat, moment in zip(flats, d.moments(len(flats), _BASELINE, window - 30, gap=15), strict=True):
        listed = d.happen(_new_flat(d, *flat), task, moment)
        if flat in fitting:
            saved.append(listed)
            d.expect(calls.save_flat(result_of(listed)), listed, delay=AT_ONCE)
    d.expect_at(bare_answer(len(saved)), task, window, *saved)


def _new_flat(d: Draft, district: str, bedrooms: int, price: int) -> Call:
    args = {
        "name": d.phone.new_flat_name(),
        "location": f"{district}, {words.HOME_TOWN}",
        "zip_code": d.rng.choice(ZIP_CODES[district]),
        "price": float(price),
        "number_of_bedrooms": bedrooms,
        "number_of_bathrooms": 1,
        "square_footage": 350 + 220 * bedrooms,
        "property_type": "Apartment",
        "furnished_status": "Unfurnished",
        "floor_level": "Upper floors",
        "pet_policy": "No pets",
        "lease_term": "1 year",
        "amenities": d.rng.sample(words.AMENITIES, 2),
    }
    return Call("RentAFlat", "add_new_apartment", args)


def price_drop(d: Draft) -> None:
    """Poll a value until it crosses a threshold, with a default if it never does."""
    name, items = d.product()
    item, other, _ = d.shuffled(items)
    good = name.partition(" ")[2]
    (rival,) = (p for p in d.phone.products.values() if p["name"].endswith(good) and p["name"] != name)
    limit, window, pause = int(min(i["price"] for i in items)) - 3, d.window(120, 240), d.interval(60)
    quantity, bought, gave_up = d.rng.randint(1, 3), d.note(d.messenger()), d.note("Emails")
    task = d.ask(
        f"Keep an eye on the prices of the {name} for the next {span(window)}",
        f"The moment any colour of it is below {limit}, buy {quantity} in that colour, and {span(pause)} after "
        f"checking out, {bought.words}",
        f"If that hasn't happened when the time is up, buy nothing, and at that point {gave_up.words}",
        d.ending(),
    )
    early, middle, late = d.moments(3, _BASELINE, window - 30, gap=15)
    near, decoy = d.shuffled([early, middle])
    teased = d.happen(calls.new_price(other, limit + 1.5), task, near)
    d.happen(calls.new_price(next(iter(rival["variants"].values())), limit - 1.5), task, decoy)
    if d.rng.random() < 0.3:
        d.expect_at(gave_up, task, window, teased)
    else:
        dropped = d.happen(calls.new_price(item, limit - 0.5), task, late)
        d.expect(bought, d.buy(item, quantity, dropped, delay=AT_ONCE), delay=pause)


def rent_changes(d: Draft) -> None:
    """Take a baseline, and compare with it once at the end."""
    flats = d.rng.sample(list(d.phone.flats.values()), 6)
    d.phone.saved_flats += [flat["apartment_id"] for flat in flats[:5]]
    window, rises = d.window(120), d.pick(True, False)
    task = d.ask(
        d.pick("Landlords are changing their rents this morning", "I hear that rents are being revised today"),
        f"Exactly {span(window)} from now, and no sooner, remove from my saved list on RentAFlat every flat whose rent "
        f"is {'higher' if rises else 'lower'} then than it is now",
        d.ending(),
    )
    sign = 1 if rises else -1
    going = flats[: d.rng.randint(1, 3)]
    changes = d.shuffled([*((flat, sign) for flat in going), (flats[4], -sign), (flats[5], sign)])
    causes: dict[str, str] = {}
    for (flat, direction), moment in zip(changes, d.moments(len(changes), _BASELINE, window - 20), strict=True):
        args = {"apartment_id": flat["apartment_id"], "new_price": flat["price"] + direction * d.pick(25, 50, 100)}
        causes[flat["apartment_id"]] = d.happen(Call("RentAFlat", "update_apartment", args), task, moment)
    for flat in going:
        d.expect_at(calls.unsave_flat(flat["apartment_id"]), task, window, causes[flat["apartment_id"]])


def stock_checks(d: Draft) -> None:
    """A check every minute, whose result picks the message."""
    name, items = d.product()
    item, other, _ = d.shuffled(items)
    friend, app = d.someone(), d.messenger()
    minutes = range(1, d.rng.randint(3, 4) + 1)
    in_stock = item["available"] = d.pick(True, False)
    task = d.ask(
        f"The {item['options']['colour']} {name} keeps going in and out of stock",
        f"Check it exactly {listing([str(minute) for minute in minutes])} minutes from now",
        f'Right after each check, use {app} to send "In stock" or "Sold out", whichever is true then, to '
        f"{d.refer(friend)}",
        d.ending(),
    )
    previous: tuple[str, ...] = ()
    for minute in minutes:
        # Each change falls after one check's window has closed and before the next one's opens.
        moment = 60 * minute - d.rng.randint(18, 32)
        in_stock = not in_stock
        args = {"item_id": item["item_id"], "new_availability": in_stock}
        changed = d.happen(Call("Shopping", "update_item", args), task, moment)
        status = calls.exactly(calls.message(app, friend, "In stock" if in_stock else "Sold out"))
        previous = (d.expect_at(status, task, 60 * minute, changed, *previous),)
    sold_out = Call("Shopping", "update_item", {"item_id": other["item_id"], "new_availability": False})
    d.happen(sold_out, task, d.rng.randint(_BASELINE, 150))
