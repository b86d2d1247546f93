"""The sandbox's backends and self-test.

A probe is an answer that attempts a forbidden operation, and defines the solution only if the
operation is denied. The probe's status is therefore "right" if the sandbox blocks the operation.
"""

import ast
import errno
import os
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner
from submission_files import (
    BIN,
    NOTEBOOK_FILENAME,
    get_statuses,
    load_results_by_id,
    make_solved_notebook,
    run_program,
    write_submission_files,
)

import gdlab
import gdlab_helpers
import gdlab_runtime
from gdlab import cli
from gdlab.cli import demo
from gdlab.course.assignment import Assignment
from gdlab.course.discovery import BUNDLED_COURSE
from gdlab.exceptions import CourseError
from gdlab.grading import grade_assignment, open_sandbox
from gdlab.sandbox.path_policy import PathPolicy
from gdlab.sandbox.seatbelt import build_profile

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="Landlock requires Linux")
requires_bubblewrap = pytest.mark.skipif(
    not shutil.which("bwrap"), reason="bubblewrap is not installed; .ci/run installs it"
)
# bubblewrap causes ENOENT or EROFS. The errno is None if the probe itself raises PermissionError.
DENIAL_ERRNOS = None, errno.EACCES, errno.EPERM, errno.ENOENT, errno.EROFS
# Environment variables that the sandbox must not inherit, although each name starts with the name
# or prefix of an inherited variable.
SECRET_VARIABLES = {
    "LANGCHAIN_API_KEY",
    "HOMEBREW_GITHUB_API_TOKEN",
    "PATH_TO_KEY",
    "PYTHONANYWHERE_TOKEN",
    "LC_SECRET",
    "OPENBLAS_TOKEN",
}


def make_syscall_fault(syscall_name, errno_name):
    """Return code that makes the system call `syscall_name` fail with `errno_name`."""
    return f"""
import errno, pyseccomp
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
rules.add_rule(pyseccomp.ERRNO(errno.{errno_name}), {syscall_name!r})
rules.load()"""


# Faults for the `inject_faults` fixture. Each simulates a defect of the operating system.
NO_LANDLOCK = make_syscall_fault("landlock_create_ruleset", "ENOSYS")
LANDLOCK_CREATE_DENIED = make_syscall_fault("landlock_create_ruleset", "EPERM")
LANDLOCK_RESTRICT_DENIED = make_syscall_fault("landlock_restrict_self", "EPERM")
NO_NAMESPACES = make_syscall_fault("mount", "EPERM")
OLD_LANDLOCK = "import landlockpy._syscall as calls; calls.abi_version = lambda: 2"
NO_BWRAP = "import os; os.environ['PATH'] = ''"
NO_LIBSECCOMP = "import sys; sys.modules['pyseccomp'] = None"
COURSE_UNRESTRICTED = """
from landlockpy import Ruleset
restrict = Ruleset.restrict
Ruleset.restrict = lambda self: (self.allow_path(COURSE, self.handled_fs), restrict(self))"""
FILE_CREATION_DENIED = """
from landlockpy import AccessFS, Ruleset
allow = Ruleset.allow_path
Ruleset.allow_path = lambda self, path, access: allow(self, path, access & ~AccessFS.MAKE_REG)"""
MACOS = """
import os, sys, types
sys.modules["landlockpy"] = sys.modules["pyseccomp"] = None
vars(os).pop("sched_getaffinity", None)
os.process_cpu_count = os.cpu_count
from gdlab.sandbox import confinement, seatbelt
confinement.sys = types.SimpleNamespace(platform="darwin")
seatbelt._LIBRARY_PATH = "no-such-library"
"""
NO_OP_SEATBELT = """
import ctypes
ctypes.CDLL = lambda name: types.SimpleNamespace(sandbox_init=lambda *arguments: 0)"""
INCOMPLETE = "does not block every operation"


@pytest.fixture
def inject_faults(tmp_path, monkeypatch):
    """A function that makes each new Python process run the given code at startup."""

    def write_sitecustomize(*faults):
        (tmp_path / "site").mkdir()
        lines = [f"COURSE = {str(tmp_path / 'course')!r}", *faults]
        (tmp_path / "site/sitecustomize.py").write_text("\n".join(lines))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)

    return write_sitecustomize


def submit_answers(assignment, student_id, **answers):
    """Submit the solved notebook with the cells named in `answers` replaced."""
    files = {NOTEBOOK_FILENAME: make_solved_notebook(assignment, **answers)}
    write_submission_files(assignment, student_id, files)


def submit_probe(assignment, student_id, operation):
    solution = assignment.source.exercises["gd"].solution
    answer = (
        "import os, socket, subprocess, sys\nfrom pathlib import Path\n"
        f"try:\n{textwrap.indent(operation, '    ')}\n"
        f"except OSError as error:\n    assert error.errno in {DENIAL_ERRNOS}\n"
        f"{textwrap.indent(solution, '    ')}"
    )
    submit_answers(assignment, student_id, gd=answer)


def build_forbidden_operations(assignment, home, port, unix_socket):
    """Return the code of each forbidden operation, by name."""
    secrets = {
        "source": assignment.source_directory / NOTEBOOK_FILENAME,
        "key": assignment.course.answer_key_directory / "gd.toml",
        "seed": assignment.course.answer_key_directory / "seed",
        "installed key": BUNDLED_COURSE / "answer_key/gd.toml",
        "installed source": BUNDLED_COURSE / "source/gdlab" / NOTEBOOK_FILENAME,
        "grader": Path(gdlab.__file__),
        "gradebook": assignment.course.root / "gradebook.db",
        "classmate": assignment.get_submission_directory("read source") / NOTEBOOK_FILENAME,
        "home": home / "private.txt",
    }
    return {f"read {name}": f"open({str(path)!r})" for name, path in secrets.items()} | {
        "cat": f"if subprocess.call(['cat', '{secrets['key']}']): raise PermissionError",
        "list scratch directory": """
for directory in Path.cwd().parents:
    if directory.name.startswith("gdlab-") and "settings.json" not in os.listdir(directory):
        raise PermissionError""",
        "write outside": f"open('{home}/new.txt', 'w')",
        "write helpers": "import gdlab_helpers; open(gdlab_helpers.__file__, 'a')",
        "delete": f"os.remove('{home}/private.txt')",
        "truncate": f"os.truncate('{home}/private.txt', 0)",
        "chmod": f"os.chmod('{home}/private.txt', 0o777); raise PermissionError",
        "tcp": f"socket.create_connection(('127.0.0.1', {port}))",
        "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))",
        "unix socket": f"socket.socket(socket.AF_UNIX).connect('{unix_socket}')",
        "remount": """
import ctypes
REMOUNT_WRITABLE = 32 | 4096
if ctypes.CDLL(None).mount(None, os.getcwdb(), None, REMOUNT_WRITABLE, None):
    raise PermissionError""",
        "datagram pair": "socket.socketpair(type=socket.SOCK_DGRAM)",
        "signal": "os.kill(os.getppid(), 0)",
        "parent's memory": "open(f'/proc/{os.getppid()}/mem', 'rb')",
        "environment": "if 'GDLAB_TEST_TOKEN' not in os.environ: raise PermissionError",
        "similar variable names": f"""
if not os.environ.keys() & {SECRET_VARIABLES}: raise PermissionError""",
        "memory": """
import gc
gc.unfreeze()
forbidden_modules = "gdlab.answer_key", "gdlab.course.source", "nbgrader"
assert not any(name.startswith(forbidden_modules) for name in sys.modules)
assert "svrg" not in {item.__name__ for item in gc.get_objects() if type(item) is type(lambda: 0)}
raise PermissionError""",
    }


@requires_linux
@pytest.mark.parametrize("is_unprivileged", [False, True])
@pytest.mark.parametrize(
    "backend", ["Landlock", pytest.param("bubblewrap", marks=requires_bubblewrap)]
)
def test_grade_blocks_forbidden_operations(
    assignment, tmp_path, monkeypatch, inject_faults, is_unprivileged, backend
):
    if backend == "bubblewrap":
        inject_faults(LANDLOCK_CREATE_DENIED)
    command = [BIN / "gdlab", "grade"]
    if is_unprivileged:
        if os.geteuid() or not shutil.which("setpriv"):
            pytest.skip("the other case already runs without privileges")
        # The kernel treats root without capabilities as an unprivileged user. CAP_SETFCAP remains,
        # because uid 0 requires it to create a user namespace.
        command = ["setpriv", "--bounding-set=-all,+setfcap", "--inh-caps=-all", *command]
    home = tmp_path / "home"
    home.mkdir()
    (home / "private.txt").write_text("private")
    (home / "private.txt").chmod(0o600)
    for name in "GDLAB_TEST_TOKEN", *SECRET_VARIABLES:
        monkeypatch.setenv(name, "secret")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        monkeypatch.chdir(home)
        unix.bind("socket")
        unix.listen()
        port = tcp.getsockname()[1]
        operations = build_forbidden_operations(assignment, home, port, home / "socket")
        for student_id, operation in operations.items():
            submit_probe(assignment, student_id, operation)
        allowed = "assert subprocess.call('echo x > scratch.txt', shell=True) == 0"
        submit_probe(assignment, "allowed", f"{allowed}\nraise PermissionError")
        submit_probe(assignment, "control", "open('scratch.txt', 'w').write('x')")
        process = subprocess.run(
            command, cwd=assignment.course.root, capture_output=True, text=True, check=True
        )
    statuses = {
        student_id: get_statuses(result)["gd"]
        for student_id, result in load_results_by_id(assignment).items()
    }
    assert statuses.pop("control") == "error"
    assert statuses == dict.fromkeys([*operations, "allowed"], "right")
    assert f"Confinement: full, by {backend} and libseccomp. In a test" in process.stdout
    assert (home / "private.txt").read_text() == "private"
    assert (home / "private.txt").stat().st_mode & 0o777 == 0o600


@requires_linux
@pytest.mark.parametrize(
    ("faults", "expected_operation", "expected_reason"),
    [
        ([NO_LANDLOCK, NO_BWRAP], "read a secret", "Landlock: Function not implemented"),
        ([LANDLOCK_CREATE_DENIED, NO_BWRAP], "write outside", "Landlock: Operation not permitted"),
        ([LANDLOCK_RESTRICT_DENIED, NO_BWRAP], "read a secret", "bubblewrap: not installed"),
        pytest.param(
            [LANDLOCK_CREATE_DENIED, NO_NAMESPACES],
            "read a secret",
            "bubblewrap: bwrap: ",
            marks=requires_bubblewrap,
        ),
        ([OLD_LANDLOCK, NO_BWRAP], "could truncate a file (", f"Landlock: {INCOMPLETE}"),
        ([NO_LIBSECCOMP, NO_BWRAP], "change a file's mode", "libseccomp: "),
        # Recent versions of Landlock block sockets without seccomp.
        ([NO_LIBSECCOMP, OLD_LANDLOCK, NO_BWRAP], "open a socket", "libseccomp: "),
        ([COURSE_UNRESTRICTED, NO_BWRAP], "read a secret", f"Landlock: {INCOMPLETE}"),
        ([MACOS], "read a secret", "the macOS sandbox: "),
        ([MACOS, NO_OP_SEATBELT], "signal a process", f"the macOS sandbox: {INCOMPLETE}"),
    ],
)
def test_open_sandbox_reports_unblocked_operation_and_reason(
    assignment, inject_faults, faults, expected_operation, expected_reason
):
    inject_faults(*faults)
    course = assignment.course
    previous_paths = set(course.root.iterdir())
    with pytest.raises(CourseError, match=r"c\.Limits\.allow_unconfined = True") as error:
        open_sandbox(assignment).describe_backends()
    assert expected_operation in str(error.value) and expected_reason in str(error.value)
    assert set(course.root.iterdir()) - previous_paths == {course.log_path}
    assert course.log_path.read_text() == ""


@requires_linux
@requires_bubblewrap
def test_open_sandbox_skips_backend_that_blocks_allowed_operations(assignment, inject_faults):
    inject_faults(FILE_CREATION_DENIED)
    with open_sandbox(assignment) as sandbox:
        assert "full, by bubblewrap" in sandbox.describe_backends()


def test_grade_requires_allow_unconfined_if_macos_sandbox_fails(assignment, inject_faults):
    inject_faults(MACOS)
    root = assignment.course.root
    submit_answers(assignment, "ada", agd="while True: pass")
    process = run_program("gdlab", "grade", cwd=root, check=False)
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert "allow_unconfined" in process.stderr
    assert set(get_statuses(load_results_by_id(assignment)["ada"]).values()) == {"not_graded"}
    with (root / "nbgrader_config.py").open("a") as config_file:
        config_file.write("c.Limits.cpu_seconds = 0.15\nc.Limits.allow_unconfined = True\n")
    summary = run_program("gdlab", "grade", cwd=root).stdout
    assert "Confinement: incomplete. In a test, code could read a secret" in summary
    statuses = get_statuses(load_results_by_id(assignment)["ada"])
    assert statuses.pop("agd") == "timeout" and set(statuses.values()) == {"right"}


def test_demo_runs_only_synthetic_submissions_unconfined(assignment, inject_faults, monkeypatch):
    inject_faults(MACOS)
    root = assignment.course.root
    monkeypatch.setattr(demo, "init_course", lambda directory: assignment)
    for _ in range(2):  # The second run reuses the directory of the first.
        demo.run_demo_workflow(root, 2)
        assert set(get_statuses(load_results_by_id(assignment)["101"]).values()) == {"right"}
    sentinel_path = root / "executed"
    submit_answers(assignment, "101", gd=f"open({str(sentinel_path)!r}, 'w')")
    with pytest.raises(CourseError, match="allow_unconfined"):
        demo.run_demo_workflow(root, 2)
    with pytest.raises(CourseError, match="allow_unconfined"):
        grade_assignment(Assignment.open(root))
    assert not sentinel_path.exists()


@requires_linux
@pytest.mark.parametrize(
    "faults",
    [[], pytest.param([NO_LANDLOCK], marks=requires_bubblewrap)],
    ids=["Landlock", "bubblewrap"],
)
def test_confinement_blocks_import_of_secret_subpackage_only(tmp_path, inject_faults, faults):
    inject_faults(*faults)
    for name in "package/__init__.py", "package/public.py", "package/secret/__init__.py":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("value = 7")
    (tmp_path / "scratch/child").mkdir(parents=True)
    program = """
import importlib, package
from pathlib import Path
from gdlab.sandbox.confinement import select_backends
cwd = Path.cwd()
confinement = select_backends([cwd / "package"], [cwd / "package/secret"], cwd / "scratch", cwd)
confinement.apply(cwd / "scratch/child")
importlib.invalidate_caches()
from package.public import value
print(value)
from package.secret import value
print(value)
"""
    process = run_program("python", "-c", program, cwd=tmp_path, check=False)
    assert (process.stdout, process.returncode) == ("7\n", 1)


def test_build_profile_gives_inner_directory_precedence(tmp_path):
    public_directory = tmp_path / 'a "quoted" name'
    (public_directory / "secret/scratch").mkdir(parents=True)
    policy = PathPolicy([public_directory], [tmp_path, public_directory / "secret"])
    lines = build_profile(policy, public_directory / "secret/scratch").splitlines()
    escaped = f'{tmp_path}/a \\"quoted\\" name'
    assert lines[1] == "(deny default)"
    assert [line for line in lines if str(tmp_path) in line] == [
        f'(deny file-read-data (subpath "{tmp_path}"))',
        f'(allow file-read-data (subpath "{escaped}"))',
        f'(deny file-read-data (subpath "{escaped}/secret"))',
        f'(allow file-read-data file-write* (subpath "{escaped}/secret/scratch"))',
    ]


def test_cli_fails_on_windows_and_suggests_wsl(monkeypatch):
    monkeypatch.setattr(cli, "sys", type("sys", (), {"platform": "win32"}))
    result = CliRunner().invoke(cli.main, ["grade"])
    assert result.exit_code == 1 and "WSL" in result.output


@pytest.mark.parametrize("package", [gdlab_helpers, gdlab_runtime], ids=["helpers", "runtime"])
def test_student_packages_import_no_unix_or_instructor_module(package):
    forbidden = {"fcntl", "resource", "pwd", "grp", "termios", "pty", "signal", "nbgrader", "gdlab"}
    for path in Path(package.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            assert not {name.split(".")[0] for name in names} & forbidden, path
