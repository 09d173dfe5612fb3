"""More words, for large phones. All of it is model-written, and every person and firm is fictional."""

from ...drafting import vocabulary as words
from ...drafting.vocabulary import split

ANYONE = words.WOMEN + words.MEN
# A role, the first names that suit it, and the note on the card of someone who is easily taken for its holder.
ROLES = (
    ("sister", words.WOMEN, "My sister's oldest friend."),
    ("brother", words.MEN, "My brother's flatmate."),
    ("aunt", words.WOMEN, "Looks after my aunt's garden."),
    ("cousin", ANYONE, "Used to go out with my cousin."),
    ("best friend", ANYONE, "Works with my best friend."),
    ("next-door neighbour", ANYONE, "Was my next-door neighbour before I moved."),
    ("flatmate", ANYONE, "Was my flatmate at university."),
    ("landlord", ANYONE, "Was my landlord at the old flat."),
    ("letting agent", ANYONE, "My sister's letting agent."),
    ("manager", ANYONE, "Was my manager in my last job."),
    ("assistant", ANYONE, "My manager's assistant."),
    ("accountant", ANYONE, "Was my accountant until last spring."),
    ("business partner", ANYONE, "Nearly became my business partner once."),
)
FAMILY = ("sister", "brother", "aunt", "cousin", "best friend")
OFFICE = ("accountant", "business partner", "assistant", "manager")
HOUSING = ("letting agent", "flatmate", "sister", "brother")
REMARKS = split(
    "Prefers mornings., Always on time., Has a dog called Biscuit., Keen on crosswords., Cycles everywhere."
)

CLUBS = split("Rowing club, Tennis club, Drama club, Cycling club")
VENUES = (*words.VENUES, *split("The Corn Exchange, Harbour Lights, The Malt Shovel, Juniper Hall, The Tin Chapel"))
CLIENTS = split("Harlow Mills, Penrose Foods, Tidewater Print")
SUPPLIERS = split(
    "Oakum Joinery, Brightwell Cleaning, Ferrule Couriers, Inkwell Stationers, Gable Roofing, Lumen Signs"
)
MEETINGS = split("Roadmap chat, Hiring sync, Design review, Supplier call, Launch planning, Audit prep")

FLAT_NAMES = (
    *words.FLAT_NAMES,
    *split("Alder, Bramble, Clover, Elder, Gorse, Heather, Linden, Medlar, Poplar, Quince, Teasel, Yarrow"),
)
NEW_FLATS = split(
    "Beacon Heights, Kestrel Yard, Mariner Quay, Printworks Studios, Saddlers Gate, Tollhouse Corner, Vine Gardens"
)
COLOURS = (*words.COLOURS, "white", "orange")
OTHER_GOODS = split(
    "Armchair, Bookcase, Bread Bin, Candle, Casserole, Chopping Board, Coat Stand, Colander, Curtains, Deckchair, "
    "Duvet, Fleece, Flowerpot, Frying Pan, Gloves, Hammock, Headphones, Ironing Board, Kettle, Lantern, Linen Bin, "
    "Lunch Box, Mirror, Mixing Bowl, Pencil Case, Pillow, Radio, Raincoat, Rolling Pin, Sandals, Saucepan, Scarf, "
    "Shoe Rack, Sleeping Bag, Slippers, Socks, Stool, Suitcase, Sun Hat, Tablecloth, Tent, Toaster, Toolbox, Torch, "
    "Trainers, Tray, Vase, Wallet, Water Bottle, Wellingtons"
)
