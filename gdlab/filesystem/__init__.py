"""File system utilities: atomic writes, group permissions and SQLite URLs."""
