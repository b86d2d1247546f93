"""The instructor's tools: release, grading, feedback, the class report and LMS files."""
