"""From an emit to the inboxes of the tasks that get its tuples."""
