"""Students' submitted files: extraction, storage, and selection of the version to grade."""
