"""Lists and reads a project's files and build scripts, and freezes a copy for a run."""
