"""The parts that every method shares."""
