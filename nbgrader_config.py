"""Settings of this course, for both `gdlab` and `nbgrader`."""

c = get_config()

try:
    from gdlab.nbgrader_setup import configure

    # Makes this folder the course, and gdlab's grader the one that nbgrader uses.
    configure(c, __file__)
except Exception as error:
    # On any ordinary exception nbgrader would go on, and grade without gdlab.
    raise SystemExit(f"gdlab is not usable in this Python environment: {error!r}") from error

# A folder that every student can write to, if they hand in through nbgrader.
# c.Exchange.root = "/srv/nbgrader/exchange"

# What a hand-in after the due date loses.
# c.LateSubmissionPlugin.penalty_method = "zero"

# Files of yours beside the notebooks that students should get too.
# c.Release.extra_files = ["slides.pdf", "data/*.csv"]

# The time after which `gdlab release` stops a cell.
# c.Release.cell_timeout_seconds = 120

# What a student's code may use.
# c.Limits.cpu_seconds = 3
# c.Limits.memory_mb = 1024
# c.Limits.output_mb = 10
# c.Limits.notebook_mb = 50
