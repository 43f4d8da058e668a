"""All that is about GitHub: its REST API, our issues, comments and pull requests, and the Actions workflows."""
