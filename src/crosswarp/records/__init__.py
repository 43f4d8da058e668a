"""Build records: what each variant's build really compiled and read. `inside/building/` observes that.

- `model` has the record, and reads and writes it. `making` completes one from what the job reported.
- `holding` tells whether a stored record still describes a tree.
- `builds` answers questions about a project's files from the records that hold.
- `views` sets the preprocessor up as a recorded compile had it.
- `compile_commands` writes a record for editors.
"""
