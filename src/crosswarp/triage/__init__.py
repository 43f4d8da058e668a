"""Results and git history -> a verdict."""
