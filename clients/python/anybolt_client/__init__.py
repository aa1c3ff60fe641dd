"""Write spouts and bolts in Python."""
