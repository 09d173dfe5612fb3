"""What all the agents of one run share: time, ids, budgets, mailboxes and the rendering of prompts."""
