"""Student identity across assignments, extensions, and merging or removing students."""
