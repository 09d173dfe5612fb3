"""A ticket app with priorities, for the support-desk scenario."""

from dataclasses import dataclass
from typing import Any, Literal

from onbeat.environment import App, event, read, write
from onbeat.protocols import ToolError

Priority = Literal["low", "normal", "urgent"]
Queue = Literal["front-line", "billing", "on-call"]


@dataclass
class Ticket:
    id: str
    customer: str
    subject: str
    priority: Priority = "normal"
    status: Literal["new", "acknowledged", "closed"] = "new"
    queue: Queue = "front-line"


class Desk(App):
    """The support desk: customers' tickets, with their priority, status and queue."""

    def __init__(self, tickets: list[dict[str, Any]] | None = None) -> None:
        self.tickets = {each["id"]: Ticket(**each) for each in tickets or []}

    def _open(self, ticket_id: str) -> Ticket:
        ticket = self.tickets.get(ticket_id)
        if ticket is None or ticket.status == "closed":
            raise ToolError(f"No open ticket has the id {ticket_id}. See list_tickets.")
        return ticket

    @read
    def list_tickets(self, priority: Priority | None = None) -> list[Ticket]:
        """The tickets, oldest first.

        Args:
            priority: Only those with this priority.
        """
        return [each for each in self.tickets.values() if priority in (None, each.priority)]

    @write
    def acknowledge(self, ticket_id: str) -> None:
        """Tell the customer that the ticket has been seen."""
        self._open(ticket_id).status = "acknowledged"

    @write
    def escalate(self, ticket_id: str, queue: Queue) -> None:
        """Move a ticket to another queue."""
        self._open(ticket_id).queue = queue

    @write
    def close(self, ticket_id: str) -> None:
        """Close a ticket."""
        self._open(ticket_id).status = "closed"

    @event(notify="medium", detail="priority")
    def submit(self, customer: str, subject: str, priority: Priority = "normal") -> str:
        ticket = Ticket(self.new_id(), customer, subject, priority)
        self.tickets[ticket.id] = ticket
        return ticket.id
