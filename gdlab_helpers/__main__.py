"""`python -m gdlab_helpers [NAME]`: the command-line equivalent of `hand_in`."""

import argparse
import sys

from gdlab_runtime.api.hand_in import write_submission
from gdlab_runtime.exceptions import LabError

parser = argparse.ArgumentParser(
    "python -m gdlab_helpers", description="Score your saved notebooks, and pack the zip to upload."
)
parser.add_argument("name", nargs="*", help="your name, for the zip's (default: your login)")
# The console's encoding may not have the check mark characters.
sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
try:
    name = " ".join(parser.parse_args().name)
    print(write_submission(name, {}, set_status=lambda text: print(text, file=sys.stderr)))
except LabError as error:
    sys.exit(str(error))
