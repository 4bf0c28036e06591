"""The Python side of the R package: dispatch, serialization and loading."""
