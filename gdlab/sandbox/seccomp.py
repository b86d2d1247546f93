"""The seccomp backend: blocks access to the network and to other processes on Linux."""

import errno
import socket
from pathlib import Path

# System calls for networking, for access to other processes, and for privileged operations.
_DENIED_CALLS = """socket io_uring_setup kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo
    pidfd_send_signal pidfd_getfd ptrace process_vm_readv process_vm_writev setrlimit setpriority
    sched_setaffinity sched_setscheduler sched_setattr truncate unshare setns bpf perf_event_open
    open_by_handle_at keyctl add_key request_key shmget shmat msgget semget memfd_create reboot
    init_module finit_module delete_module kexec_load kexec_file_load settimeofday clock_settime
    sethostname swapon swapoff syslog iopl ioperm mq_open"""
# These return 0 without effect, because legitimate code calls them. `setsid` and `setpgid` would
# leave the process group that is killed at the end. The others change file metadata, which
# Landlock does not restrict.
_IGNORED_CALLS = """setsid setpgid chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat
    utime utimes utimensat futimesat setxattr lsetxattr fsetxattr removexattr lremovexattr
    fremovexattr"""
# Older versions of libseccomp lack this name. The number is the same on every architecture.
_CALL_NUMBERS = {"fchmodat2": 452}
_SOCKET_TYPE_MASK = 0xF


class SeccompBackend:
    def __init__(self) -> None:
        import pyseccomp as seccomp  # Installed only on Linux.

        self._filter = seccomp.SyscallFilter(seccomp.ALLOW)
        deny = seccomp.ERRNO(errno.EPERM)
        for names, action in (_DENIED_CALLS, deny), (_IGNORED_CALLS, seccomp.ERRNO(0)):
            for name in names.split():
                self._filter.add_rule(action, _CALL_NUMBERS.get(name, name))
        self._filter.add_rule(deny, "prlimit64", seccomp.Arg(2, seccomp.NE, 0))
        # A datagram socket from `socketpair` can send to any address, not only to its peer.
        for socket_type in socket.SOCK_DGRAM, socket.SOCK_RAW:
            condition = seccomp.Arg(1, seccomp.MASKED_EQ, _SOCKET_TYPE_MASK, socket_type)
            self._filter.add_rule(deny, "socketpair", condition)

    def apply(self, working_directory: Path) -> None:
        self._filter.load()
