"""The viewer's side of `top`, `tap`, `trace` and the dashboard. None of it runs in a worker."""
