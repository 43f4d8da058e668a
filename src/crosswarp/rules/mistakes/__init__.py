"""The rules whose kind is `wrong`: guards that don't say what their author meant.

`--fix` leaves such a guard alone, and all that is behind it.
"""
