"""The feedback page for each student, and the class report."""
