"""Signs that a file is built otherwise than the matrix says."""
