"""The rules whose kind is `wrong`: guards that don't say what their author meant.

`--fix` edits neither such a guard nor the code under it.
"""
