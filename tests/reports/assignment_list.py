"""Runs an Assignment List action as a student: `python assignment_list.py UID ACTION`.

Run this script in the student's home directory. It prints, as JSON, the list of submissions as it
was before ACTION.
All imports precede `setuid`, because UID may have no read access to the Python installation.
"""

import json
import os
import sys

from nbgrader.server_extensions.assignment_list.handlers import AssignmentList

uid, action = int(sys.argv[1]), sys.argv[2]
assignment_list = AssignmentList()
assignment_list.root_dir = os.getcwd()
assignment_list.list_assignments()  # Triggers nbgrader's lazy imports.
if uid != os.getuid():
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
if action == "try-to-list-feedback":
    print(json.dumps(os.access("../exchange/gdlab/feedback", os.R_OK)))
    sys.exit()
submitted = assignment_list.list_submitted_assignments()
response = getattr(assignment_list, action)("gdlab", "gdlab")
assert response["success"], response["value"]
print(json.dumps(submitted["value"]))
