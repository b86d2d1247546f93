"""The Python packages that a release contains, beside its notebooks."""

from pathlib import Path

# The subject's package. It provides the `SubjectPlugin`, and holds the reference data.
COURSE_PACKAGE = "gdlab_helpers"
RELEASE_PACKAGES = "gdlab_runtime", COURSE_PACKAGE
# The directory that contains `RELEASE_PACKAGES`: a release, a checkout or site-packages.
PACKAGE_ROOT = Path(__file__).parent.parent
