"""Views of results and findings."""
