"""The words that phones and tasks are made of. All of it is model-written, and every person and firm is fictional.

Background and task words are kept apart, so that nothing drawn for the background can fit a task by accident.
"""


def split(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in text.split(","))


WOMEN = split(
    "Amara, Beatrix, Carmen, Dalia, Elspeth, Farah, Greta, Hana, Imogen, Jolene, Keiko, Leonie, Maren, Nadia, Odile, "
    "Priya, Rosalind, Saoirse, Tamsin, Ursula, Vesna, Wanda, Ximena, Yasmin, Zofia, Bronwen, Chiara, Delphine"
)
MEN = split(
    "Anselm, Bashir, Callum, Dmitri, Emeka, Fergus, Gideon, Hamid, Ivor, Joaquin, Kwame, Lorcan, Matteo, Nikhil, "
    "Osric, Pavel, Quentin, Rafael, Soren, Tobias, Umar, Viktor, Wilfred, Xavier, Yusuf, Zoltan, Barnaby, Cedric"
)
SURNAMES = split(
    "Abara, Brandvold, Castellan, Dunmore, Eskola, Fairlie, Galloway, Hartigan, Iwasaki, Jelinek, Kowalik, Lindell, "
    "Marchetti, Nakamoto, Okonjo, Pemberly, Quiroga, Rasmark, Sandoval, Thackray, Underhill, Varga, Whitlock, Yilmaz"
)
DOMAINS = ("example.com", "example.org", "example.net")
HOME_TOWN = "Marlwick"
TOWNS = (HOME_TOWN, "Dunhollow", "Eastermouth", "Kelbrook Vale", "Thornby Cross")
STREETS = split(
    "Alder Road, Bellfounder Street, Cooper Lane, Drovers Way, Elm Terrace, Ferry Street, Glover Row, Heron Close, "
    "Ivy Crescent, Juniper Walk, Kiln Lane, Larch Avenue, Mason Street, Nettle Hill, Orchard Rise, Pump Court"
)
DISTRICTS = ("Old Harbour", "Millfield", "Canalside", "Northgate", "Tanners Green")

COMMON_JOBS = split(
    "teacher, nurse, software developer, electrician, chef, librarian, bus driver, pharmacist, architect, journalist"
)
RARE_JOBS = split(
    "beekeeper, piano tuner, glassblower, cartographer, locksmith, florist, bookbinder, stonemason, translator, "
    "midwife, surveyor, picture framer"
)
ACQUAINTANCES = split(
    "We were at school together., A former colleague., Met on a walking holiday., A friend of the family., "
    "We used to share a flat., Met at an evening class."
)

SMALL_TALK = (
    ("How was the weekend?", "Quiet, which was just what I needed.", "Glad to hear it."),
    ("Did you see the match last night?", "Only the second half.", "You saw the better half, then."),
    ("I finally finished that novel.", "Was the ending worth it?", "Nearly. The middle drags."),
    ("It's freezing out there.", "I have two jumpers on.", "Roll on spring."),
    ("Thanks again for the soup recipe.", "Did it work?", "There was none left over."),
    ("The high street is dug up again.", "Third time this year.", "I've started going round by the river."),
    ("Saw a kingfisher this morning!", "Lucky you. Where?", "Just below the weir."),
    ("How is the new job going?", "Busy, but the people are kind.", "That's most of it."),
    ("That podcast you like is back.", "I'm two episodes in already.", "No spoilers."),
    ("My sourdough has collapsed again.", "Too much water?", "Too much optimism."),
)
GROUP_TITLES = split("Street news, Old classmates, Sunday walkers, Recipe swap, Cousins, Five-a-side, Night owls")
LETTERS = (
    ("Photos from the coast", "I have finally sorted the photos from the coast. The lighthouse came out well."),
    ("Thank you", "Thank you for having us over. We talked about that pudding all the way home."),
    ("An article you might like", "There was a long piece on river otters in the paper. It made me think of you."),
    ("Back home", "We got back late on Sunday. The journey was slow but the views made up for it."),
    ("Garden news", "The first snowdrops are out, and the fence has survived another storm."),
    ("Happy new year", "A late happy new year to you. I hope that it has started gently."),
    ("That film", "I saw the film you mentioned. I am still thinking about the last scene."),
    ("Good news", "The exam results came through and I passed. What a relief."),
    ("New neighbours", "The house next door has sold at last. They seem nice and own a very loud parrot."),
    ("Catching up", "It was good to run into you at the market. It had been far too long."),
)
ROUTINES = (
    ("Team stand-up", "Work", "Office"),
    ("Budget review", "Work", "Office"),
    ("Project check-in", "Work", "Office"),
    ("Training session", "Work", "Office"),
    ("Swim", "Health", "Leisure centre"),
    ("Physio", "Health", "Health centre"),
    ("Pilates", "Health", "Leisure centre"),
    ("Coffee", "Social", "Corner cafe"),
    ("Lunch", "Social", "Market hall"),
    ("Haircut", "Errands", "High street"),
    ("Library run", "Errands", "Town library"),
)
OCCASIONS = split(
    "Quiz night, Pottery evening, Choir rehearsal, Book club, Board game night, Wine tasting, Film club, "
    "Salsa class, Allotment meeting, Poetry reading, Chess evening, Curry night"
)
VENUES = split(
    "The Copper Kettle, Lantern Hall, The Boathouse, Weavers Studio, The Old Granary, Foxglove Rooms, The Signal Box"
)
NOTES = (
    "I am on my way",
    "Running ten minutes behind today",
    "The keys are under the blue pot",
    "Please call me when you are free",
    "The parcel has been collected",
    "I will bring the spare chairs",
    "The forms are signed",
    "Thinking of you today",
    "I have fed the cat",
    "The tickets are sorted",
    "Your umbrella is at my place",
    "I will ring you this evening",
)
SUBJECTS = split("Quick update, For your information, A short note, Today, Latest news, Just so you know")

GOODS = split(
    "Desk Lamp, Wool Blanket, Travel Mug, Rain Jacket, Yoga Mat, Teapot, Backpack, Bike Helmet, Picnic Rug, "
    "Wall Clock, Apron, Watering Can, Notebook, Umbrella, Bath Towel, Cushion"
)
BRANDS = split("Norvale, Pellam, Quillon, Ardwyn, Tessaly, Brindlo")
COLOURS = split("red, blue, green, grey, yellow, black")
FLAT_NAMES = split("Aspen, Birch, Cedar, Damson, Fennel, Hazel, Laurel, Maple, Rowan, Sorrel, Tansy, Willow")
FLAT_KINDS = split("Court, House, Lofts, Mews, Place, Wharf")
AMENITIES = split("Parking, Balcony, Garden, Laundry, Lift, Bike storage")
