"""The address book."""

from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import Field, ValidationError

from ...protocols.base import JsonObject
from ...protocols.errors import ToolError
from ...protocols.files import explain
from ..app import read, write
from .base import GaiaApp, Id, MapOf, Maybe, PageRange, Stored, Text, adapter, find, mentions, page_range

Gender: TypeAlias = Literal["Female", "Male", "Other", "Unknown"]
Status: TypeAlias = Literal["Student", "Employed", "Unemployed", "Retired", "Unknown"]


class Contact(Stored):
    first_name: Annotated[str, Field(default="")]
    last_name: Annotated[str, Field(default="")]
    contact_id: Id
    is_user: Annotated[bool, Field(default=False)]
    gender: Annotated[Gender, Field(default="Unknown")]
    age: Maybe[Annotated[int, Field(ge=1, le=100)]]
    nationality: Text
    city_living: Text
    country: Text
    status: Annotated[Status, Field(default="Unknown")]
    job: Text
    description: Text
    phone: Text
    email: Text
    address: Text


class ContactPage(Stored):
    contacts: list[Contact]
    metadata: PageRange


class ContactsState(Stored):
    contacts: MapOf[Contact]
    view_limit: Annotated[int, Field(default=10, ge=1)]


class Contacts(GaiaApp):
    """The user's own card and address book: names, phones, emails, addresses, jobs, ages and notes on people."""

    kind = "contacts"
    silent = "every change"
    state_type = ContactsState
    state: ContactsState

    def complete(self) -> None:
        for key, contact in self.state["contacts"].items():
            contact["contact_id"] = contact["contact_id"] or key

    @read
    def get_contacts(self, offset: int = 0) -> ContactPage:
        """One page of all contacts. Page on until `range` reaches `total` to filter by job, city, age and the like."""
        contacts, limit = list(self.state["contacts"].values()), self.state["view_limit"]
        return {"contacts": contacts[offset : offset + limit], "metadata": page_range(offset, limit, len(contacts))}

    @read
    def get_contact(self, contact_id: str) -> Contact:
        """One contact."""
        return find(self.state["contacts"], contact_id, "contact", "Take contact_id from search_contacts.")

    @read
    def get_current_user_details(self) -> Contact:
        """The user's own card, with their home address."""
        for contact in self.state["contacts"].values():
            if contact["is_user"]:
                return contact
        raise ToolError("The user has no card in this address book.")

    @read
    def search_contacts(self, query: str) -> list[Contact]:
        """All contacts whose name, phone or email contains the text. No other field is searched."""
        query = query.lower()
        return [
            contact
            for contact in self.state["contacts"].values()
            if mentions(query, _full_name(contact), f"{contact['last_name']} {contact['first_name']}")
            or mentions(query, contact["phone"], contact["email"])
        ]

    @write
    def add_new_contact(
        self,
        first_name: str,
        last_name: str,
        gender: Gender | None = None,
        age: int | None = None,
        nationality: str | None = None,
        city_living: str | None = None,
        country: str | None = None,
        status: Status | None = None,
        job: str | None = None,
        description: str | None = None,
        phone: str | None = None,
        email: str | None = None,
        address: str | None = None,
    ) -> str:
        """Add a person whose name is not yet in the book. Give only the fields you know. Returns the id."""
        for known in self.state["contacts"].values():
            if _full_name(known).lower() == f"{first_name} {last_name}".lower():
                raise ToolError(f"{_full_name(known)} is already contact '{known['contact_id']}'. Use edit_contact.")
        details = {"nationality": nationality, "city_living": city_living, "country": country, "job": job}
        details |= {"description": description, "phone": phone, "email": email, "address": address}
        person = {"first_name": first_name, "last_name": last_name, "age": age}
        contact = _checked({**person, "gender": gender or "Unknown", "status": status or "Unknown", **details})
        contact_id = contact["contact_id"] = self.new_id()
        self.state["contacts"][contact_id] = contact
        return contact_id

    @write
    def edit_contact(self, contact_id: str, updates: dict[str, Any]) -> str:
        """Change some fields. `updates` maps field names, as in add_new_contact, to new values."""
        edited: JsonObject = {**self.get_contact(contact_id), **updates}
        if unknown := [name for name in updates if name not in Contact.__annotations__]:
            raise ToolError(f"A contact has no '{unknown[0]}'. It has: {', '.join(Contact.__annotations__)}.")
        for name, choices in (("gender", Gender), ("status", Status)):
            spelling = str(edited[name]).rpartition(".")[2].capitalize()  # also "female" and "Gender.FEMALE"
            edited[name] = spelling if spelling in get_args(choices) else edited[name]
        self.state["contacts"][contact_id] = _checked(edited)
        return f"Updated contact {contact_id}."

    @write
    def delete_contact(self, contact_id: str) -> str:
        """Delete a contact."""
        self.get_contact(contact_id)
        del self.state["contacts"][contact_id]
        return f"Deleted contact {contact_id}."


class InternalContacts(Contacts):
    """Everyone in the scenario's world, whether or not the user knows them. Agents never see it."""

    kind = "internal_contacts"
    hidden = True


def _full_name(contact: Contact) -> str:
    return f"{contact['first_name']} {contact['last_name']}"


def _checked(fields: JsonObject) -> Contact:
    try:
        return adapter(Contact).validate_python(fields, strict=True)
    except ValidationError as error:
        raise ToolError(f"{explain(error)}.", kind="invalid") from None
