"""A course directory, its assignments and their source notebooks."""
