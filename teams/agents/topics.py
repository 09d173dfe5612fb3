"""Which of the user's messages a step is about, so that a reminder is never taken for an answer."""

from collections.abc import Container
from dataclasses import dataclass

from ...protocols.messages import Notice
from ...protocols.model import ModelReply, ToolCall
from ..context.mailbox import Delivery
from ..orders.party import Party
from ..writes.user_channel import UserChannel


@dataclass(frozen=True)
class Topic:
    serves: list[str] | None = None
    """The messages that its inputs are known to be about. None if nobody can tell."""
    in_hand: tuple[str, ...] = ()
    """The unanswered messages that its prompt holds."""
    is_aside: bool = False

    @classmethod
    def take(cls, agent: Party, user: UserChannel) -> "tuple[list[Delivery], Topic]":
        """The next step's inputs. While the user waits, what doesn't concern them gets a step of its own."""
        if not agent.role.is_top:
            return agent.mailbox.take(), _NONE
        waking = agent.mailbox.waking
        asides = {each for each in waking if user.is_aside(each.serves)}
        is_aside = len(asides) == len(waking)
        items = agent.mailbox.take(leave=asides if user.owes_answer and not is_aside else ())
        messages = (each.item.message for each in items if each.item)
        user.mark([each.id for each in messages if isinstance(each, Notice) and each.from_user], is_read=True)
        named = [id for id in user.unanswered if any(id in (each.serves or ()) for each in items if each.kind)]
        return items, cls(named if named or is_aside else None, tuple(user.in_hand), is_aside)

    def answers(self, elsewhere: Container[str]) -> list[str]:
        """What it is about, and the other messages in hand that no task or other step is at work on."""
        named = self.serves or ()
        return [id for id in self.in_hand if id in named or not (self.is_aside or id in elsewhere)]

    def minds(self, reply: ModelReply, call: ToolCall, of: "Topic") -> bool:
        """Whether a call that another step made meanwhile can overtake this step's reply.

        A reminder and an answer can't overtake each other, and only a change to an order overtakes a reminder.
        """
        if self.is_aside == of.is_aside:
            return True
        if self.is_aside and all(each.name in ("message_user", "wait") for each in reply.tool_calls):
            return call.name in ("cancel", "amend")
        return call.name != "message_user"


_NONE = Topic()
