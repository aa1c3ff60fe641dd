"""Where a worker's process runs, and how it answers its supervisor."""
