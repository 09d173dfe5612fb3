"""The people of a scenario: which of an agent's messages ask them something, and what they answer."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextvars import Context
from dataclasses import dataclass
from typing import TypeAlias

from ...protocols.base import Json, JsonObject
from ...protocols.clock import current_clock
from ...protocols.errors import InputError, ModelError
from ...protocols.events import CallEnded, CallStarted, Event, Fault
from ...protocols.model import ChatMessage, Model, ModelRequest
from ..apps.emails import Emails
from ..apps.messaging import Messaging
from ..phone import Phone
from ..scenarios.scenario import USER_APP, Person, ScenarioEvent

Connect: TypeAlias = Callable[[str | Model], Model]

DONT_KNOW = "Sorry, I don't know."
NO_QUESTION = "NO QUESTION"
_ASKS = re.compile(r"[?？؟]|\b(?:tell me|let me know|(?:can|could|would) you|please (?:confirm|send|say))\b", re.I)
_PROMPT = """\
You are {who}. An assistant writes to you. This is all that you know:
{knows}

If the message asks you for information, answer in a sentence or two. Give only what was asked for, and say so if you \
don't know. If it only tells you something, or offers more help, write exactly: {no_question}"""


@dataclass(frozen=True)
class _Addressee:
    """Someone that a message went to, and the event that would carry their answer."""

    person: Person
    function: str
    args: JsonObject


class People:
    def __init__(
        self, people: Sequence[Person], phone: Phone, connect: Connect | None, record: Callable[[Event], None]
    ) -> None:
        self._people = people
        self._phone = phone
        self._record = record
        self._models = {person.name: _model_of(person, person.model, connect) for person in people if person.model}
        self._by_address = {address.casefold(): person for person in people for address in person.addresses}
        self._talk: dict[str, list[ChatMessage]] = {person.name: [] for person in people}
        self._questions_left = {person.name: person.questions for person in people}
        self._calls = 0

    async def answers_to(self, app: str, function: str, args: JsonObject, result: Json) -> dict[str, ScenarioEvent]:
        """The answers to a write that was just made, by who gives them. With none, it is an ordinary write."""
        addressees = self._addressees(app, function, args, result)
        if not all(self._questions_left[each.person.name] for each in addressees):
            return {}
        text = "\n".join(str(args[name]) for name in ("subject", "content") if args.get(name))
        answers: dict[str, ScenarioEvent] = {}
        for each in addressees:
            person = each.person
            answer = await self._by_model(person, text) if person.model else self._by_rule(person, text)
            if answer is not None and self._questions_left[person.name]:  # another question may have come meanwhile
                self._questions_left[person.name] -= 1
                self._talk[person.name] += [
                    ChatMessage(role="user", content=text),
                    ChatMessage(role="assistant", content=answer),
                ]
                answers[person.name] = ScenarioEvent(
                    id=f"answer {person.questions - self._questions_left[person.name]} of {person.name}",
                    kind="user" if person.is_user else "env",
                    app=app,
                    function=each.function,
                    args={**each.args, "content": answer},
                    delay=person.delay,
                )
        return answers

    def _addressees(self, app: str, function: str, args: JsonObject, result: Json) -> list[_Addressee]:
        if app == USER_APP:
            return [_Addressee(person, "send_message_to_agent", {}) for person in self._people if person.is_user]
        target = self._phone[app]
        if isinstance(target, Emails) and function in ("send_email", "reply_to_email"):
            email = next(each for each in target.state["folders"]["SENT"]["emails"] if each["email_id"] == result)
            if email["cc"] or not all(address.casefold() in self._by_address for address in email["recipients"]):
                return []  # it bothers others too
            return [
                _Addressee(
                    self._by_address[to.casefold()], "reply_to_email_from_user", {"sender": to, "email_id": result}
                )
                for to in email["recipients"]
            ]
        if isinstance(target, Messaging) and function in ("send_message", "send_message_to_group_conversation"):
            return [
                _Addressee(person, "create_and_add_message", {"conversation_id": result, "sender_id": member})
                for member in target.state["conversations"][result]["participant_ids"]
                if (person := self._by_address.get(member.casefold()))
                and (function == "send_message" or _mentions(args["content"], person.name.split()[0]))
            ]
        return []

    def _by_rule(self, person: Person, text: str) -> str | None:
        if not _ASKS.search(text):
            return None
        facts = [
            fact for words, fact in person.knows.items() if any(_mentions(text, word) for word in words.split(","))
        ]
        if not person.is_user:
            return " ".join(facts) or DONT_KNOW
        # A final reply often ends in "Anything else?", so only what the user has yet to say makes a question.
        said = "\n".join(message.content for message in self._talk[person.name] if message.role == "assistant")
        return " ".join(fact for fact in facts if fact not in said) or None

    async def _by_model(self, person: Person, text: str) -> str | None:
        prompt = _PROMPT.format(
            who="the person whom the assistant works for" if person.is_user else person.name,
            knows="\n".join(f"- {topic}: {fact}" for topic, fact in person.knows.items()),
            no_question=NO_QUESTION,
        )
        asked = ChatMessage(role="user", content=text)
        messages = (ChatMessage(role="system", content=prompt), *self._talk[person.name], asked)
        self._calls += 1
        model, now, key, agent = self._models[person.name], current_clock().now, f"p{self._calls}", f"@{person.name}"
        call: JsonObject = {"agent": agent, "role": "person", "step": key, "kind": "answer", "model": model.name}
        self._record(CallStarted(time=now(), id=key, messages=messages, tools=(), **call))
        try:
            # In a context of its own, or the call would be metered as the asking agent's too.
            reply = await asyncio.create_task(model.complete(ModelRequest(messages, agent=agent)), context=Context())
        except ModelError as error:
            self._record(CallEnded(time=now(), id=key, outcome="failed", error=str(error)))
            self._record(Fault(time=now(), agent=agent, kind="provider", detail=str(error)))
            return None
        self._record(CallEnded(time=now(), id=key, outcome="used", reply=reply))
        answer = reply.content.strip()
        return None if answer.upper().startswith(NO_QUESTION) else answer or DONT_KNOW


def _model_of(person: Person, model: str | Model, connect: Connect | None) -> Model:
    if connect:
        return connect(model)
    if isinstance(model, str):
        raise InputError(f"{person.name} is played by '{model}'. Use evaluate(), or give the person a Model object.")
    return model


def _mentions(text: str, word: str) -> bool:
    """Whether a word of the text is this one, or its plural."""
    return bool(word.strip()) and bool(re.search(rf"(?<!\w){re.escape(word.strip())}(?:e?s)?(?!\w)", text, re.I))
