"""Finds the commit that broke a step, tries its revert, and gives a verdict.

Start reading at `session`, which finds what is broken at HEAD. For each failure, `investigation` searches the history,
`reverting` makes the trial revert, and `decision` turns the recorded results into a verdict.
"""
