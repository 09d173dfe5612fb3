"""What `--noise` draws on: other names and descriptions for tools, and stray events.

A stray event can't change a task's answer. Its emails come from firms that no task names, its messages from bystanders
in their own groups, its products are of kinds that no task asks for, and its flats are in a town that no task looks at.
"""

from ....environment.scenarios.scenario import NoiseMaterial
from ....protocols.base import JsonObject
from . import vocabulary as words
from .phone import MESSENGERS, Messenger, Phone, flats_app, shopping_app

_MESSAGING = {
    "send_message": ("dispatch_text", "Deliver a message to one person, given their user id."),
    "send_message_to_group_conversation": ("post_in_group", "Post in an existing group, given its conversation id."),
    "create_group_conversation": ("startGroup", "Open a new group with two or more other people. Gives its id."),
    "read_conversation": ("fetch_thread", "A page of one conversation's messages, latest first."),
    "list_recent_conversations": ("latest_threads", "A page of conversations, the most recently active first."),
    "lookup_user_id": ("resolvePerson", "User ids of the people whose names are close to the one given."),
    "search": ("scan_threads", "Ids of the conversations whose members, title or messages hold some text."),
}
_REWORDED = {
    "Messages": _MESSAGING,
    "Chats": _MESSAGING,
    "Emails": {
        "list_emails": ("browse_folder", "A page of the mail in one folder."),
        "search_emails": ("findMail", "Mail in one folder whose addresses, subject or body hold some text."),
        "get_email_by_id": ("open_mail", "One piece of mail, given its id and folder."),
        "send_email": ("compose_and_send", "Write new mail and send it."),
        "reply_to_email": ("answer_mail", "Respond to the sender of a piece of mail."),
        "forward_email": ("passOnMail", "Send a copy of existing mail on to other addresses."),
        "delete_email": ("bin_mail", "Put a piece of mail in the trash."),
    },
    "Contacts": {
        "get_contacts": ("page_address_book", "One page of the address book, from an offset."),
        "search_contacts": ("findPerson", "Cards whose name, phone number or email address holds some text."),
        "get_current_user_details": ("own_card", "The card of the phone's owner."),
        "edit_contact": ("amend_card", "Change some fields of a card, given as field names and new values."),
    },
    "Calendar": {
        "add_calendar_event": ("book_slot", "Put an entry in the diary. Times are YYYY-MM-DD HH:MM:SS."),
        "delete_calendar_event": ("dropEntry", "Take an entry out of the diary, given its id."),
        "get_calendar_events_from_to": ("entries_between", "A page of entries between two YYYY-MM-DD HH:MM:SS times."),
        "search_events": ("scan_diary", "Entries whose title, description, place or attendees hold some text."),
    },
    "Shopping": {
        "search_product": ("findGoods", "A page of the products whose name holds some text."),
        "get_product_details": ("inspect_goods", "One product and all its variants."),
        "add_to_cart": ("put_in_basket", "Place some units of a variant in the basket, given its item id."),
        "checkout": ("payForBasket", "Buy what is in the basket, with a discount code if one is given."),
        "list_orders": ("purchase_history", "Every order so far, with its status."),
        "cancel_order": ("revoke_purchase", "Call off an order that has not been delivered."),
    },
    "RentAFlat": {
        "search_apartments": ("filter_listings", "The listings that meet every filter given."),
        "list_saved_apartments": ("showBookmarks", "The listings that the user has saved."),
        "save_apartment": ("bookmark_listing", "Add a listing to the saved ones."),
        "remove_saved_apartment": ("unbookmark_listing", "Take a listing off the saved ones."),
    },
    "Cabs": {
        "order_ride": ("hailCar", "Book a Default, Premium or Van cab. The time is YYYY-MM-DD HH:MM:SS."),
        "get_ride_history": ("past_journeys", "A page of earlier rides."),
    },
    "City": {"get_crime_rate": ("area_safety", "Violent and property crime rates for one zip code.")},
    "Files": {"ls": ("show_folder", "What a folder holds."), "cat": ("dumpFile", "The content of a file.")},
}
_NAMES = {f"{app}__{old}": f"{app}__{new}" for app, tools in _REWORDED.items() for old, (new, _) in tools.items()}
_DESCRIPTIONS = {f"{app}__{old}": text for app, tools in _REWORDED.items() for old, (_, text) in tools.items()}

_BULLETINS = ("weather", "museum", "crossword", "wildlife", "astronomy", "history")
_STORIES = ("This week in brief", "Five things we learned", "From the archive", "Our readers write")
_STRAY_GOODS = ("Jigsaw", "Kite", "Harmonica", "Doormat", "Bird Feeder", "Stapler", "Skipping Rope", "Egg Timer")
_STRAY_TOWN = "Far Saltings"


def noise_material(phone: Phone) -> NoiseMaterial:
    apps = (
        *(phone.messaging_app(app, _stray_messages(phone, app)) for app in MESSENGERS),
        phone.email_app({"INBOX": _stray_emails(phone)}),
        flats_app(_stray_flats(phone), []),
        shopping_app(_stray_products(phone), {}, {}),
    )
    return NoiseMaterial(_NAMES, _DESCRIPTIONS, apps)


def _stray_messages(phone: Phone, app: Messenger) -> dict[str, JsonObject]:
    strays: dict[str, JsonObject] = {}
    for conversation_id, conversation in phone.conversations[app].items():
        if conversation["title"] in words.GROUP_TITLES:
            lines = phone.rng.choice(words.SMALL_TALK)
            messages = [
                {"sender_id": sender, "message_id": phone.new_id(), "timestamp": float(phone.now + i), "content": line}
                for i, (sender, line) in enumerate(zip(conversation["participant_ids"][1:], lines, strict=True))
            ]
            strays[conversation_id] = {**conversation, "messages": messages}
    return strays


def _stray_emails(phone: Phone) -> list[JsonObject]:
    return [
        {
            "sender": f"bulletin@{topic}.example",
            "recipients": [phone.user.email],
            "subject": f"{story}: {topic}",
            "content": f"Here is the latest from the {topic} bulletin. Thank you for reading.",
            "email_id": phone.new_id(),
            "parent_id": None,
            "cc": [],
            "attachments": {},
            "timestamp": float(phone.now),
            "is_read": False,
        }
        for topic in _BULLETINS
        for story in _STORIES
    ]


def _stray_flats(phone: Phone) -> dict[str, JsonObject]:
    flats: list[JsonObject] = [
        {
            **like,
            "apartment_id": phone.new_id(),
            "name": f"Dune View {number}",
            "location": _STRAY_TOWN,
            "zip_code": "FS1 1AB",
        }
        for number, like in enumerate(list(phone.flats.values())[:12], 1)
    ]
    return {flat["apartment_id"]: flat for flat in flats}


def _stray_products(phone: Phone) -> dict[str, JsonObject]:
    products: dict[str, JsonObject] = {}
    for good in _STRAY_GOODS:
        product_id, item_id = phone.new_id(), phone.new_id()
        item = {
            "price": phone.rng.randint(4, 20) + 0.5,
            "available": True,
            "item_id": item_id,
            "options": {"size": "M"},
        }
        products[product_id] = {"name": f"Oddment {good}", "product_id": product_id, "variants": {item_id: item}}
    return products
