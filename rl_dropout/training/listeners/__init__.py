"""What follows each step of a run. Each listener keeps its own state."""
