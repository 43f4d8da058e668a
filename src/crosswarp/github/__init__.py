"""Issues, comments and pull requests, through the REST API."""
