"""HTML output and progress indicators for notebooks."""
