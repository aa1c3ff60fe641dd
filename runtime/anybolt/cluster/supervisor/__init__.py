"""The process that starts a topology's workers and takes the run to its end."""
