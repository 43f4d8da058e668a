"""GitHub integration: the REST client, crosswarp's issues, comments and pull requests, and the Actions workflows."""
