"""The C preprocessor, run in every supported configuration at once."""
