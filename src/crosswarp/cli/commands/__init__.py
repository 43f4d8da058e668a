"""One module for each command. It is named after the command, and holds a click command called `command`."""
