"""The loop that joins the core to component processes."""
