"""Programs that the harness starts, each with one JSON argument, and what they share."""
