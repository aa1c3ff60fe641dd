"""Speed and memory. `make bench` runs these, and docs/performance.md has the figures."""
