"""The exception that the command line reports without a traceback."""


class CourseError(Exception):
    """An error whose message gives the instructor enough information to fix it."""
