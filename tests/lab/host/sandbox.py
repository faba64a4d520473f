"""The bwrap command line that runs a command on a stand-in node, and keeps it off the machine that runs the lab.

The sandbox has its own user, PID, mount and network namespaces and no capability. Of this machine it sees only
libraries, Python and the programs in TOOLS, all read-only: no systemctl, reboot, rmmod, nvidia-smi, /run or /sys.
With `may_chroot` a command can narrow that view further.
"""

import contextlib
import functools
import json
import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path

from ..bytecode import startup_folder
from . import store, tree

TOOLS = (
    "sh base64 cat chmod cp date dd dirname echo env false grep head id ln ls mkdir mktemp mv readlink rm rmdir sed "
    "sha1sum sleep stat tail test touch tr true uname wc"
)
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# bwrap's PID 1 keeps its standard streams open until the last process ends. Handing the real ones past it lets the
# caller see their end as with a real exec, while a process that detached itself lives on.
OUTSIDE = 'notes=$1/$$; shift; exec "$@" 3<&0 4>&1 5>&2 6>"$notes.json" </dev/null >/dev/null 2>>"${notes%/*}.log"'
INSIDE = 'exec "$@" <&3 >&4 2>&5 3<&- 4>&- 5>&- 6>&-'


def command(root, argv, env, view, bwrap, scratch, may_chroot=False):
    options = ["--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0", "--cap-drop", "ALL", "--new-session"]
    options += ["--cap-add", "CAP_SYS_CHROOT"] * may_chroot
    options += ["--info-fd", "6", "--dev", "/dev", "--bind", scratch, "/tmp", "--chdir", "/tmp"]
    options += ["--bind", root, "/.lab/root", "--ro-bind", Path(__file__).parent, "/.lab/code", *_proc("/.lab/proc")]
    options += {"pod": _as_in_pod, "ssh": _as_over_ssh, "entered": _as_entered}[view](root)
    has_python = view == "pod" or store.read(root).spec.python
    options += [
        *_base_system(),
        *(_python() if has_python else ()),
        "--ro-bind",
        startup_folder(),
        "/.lab/startup",
        "--clearenv",
    ]
    for name, value in {"PATH": PATH, "HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONPATH": "/.lab/startup", **env}.items():
        options += ["--setenv", name, value]
    inside = ["/bin/sh", "-c", INSIDE, "sh", *argv]
    return [str(arg) for arg in ("/bin/sh", "-c", OUTSIDE, "sh", root / ".lab/sandboxes", bwrap, *options, *inside)]


def end_all(root):
    """Kill this node's sandboxes, by the PIDs that bwrap reported."""
    for note in (root / ".lab/sandboxes").glob("*.json"):
        with contextlib.suppress(OSError, ValueError):
            pid = json.loads(note.read_text())["child-pid"]
            # The PID may belong to another process by now.
            if os.fsencode(f"\0--bind\0{root}\0/.lab/root\0") in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGKILL)
        note.unlink(missing_ok=True)


def _proc(at):
    mask = ["--ro-bind", "/dev/null", f"{at}/sysrq-trigger"] if os.path.exists("/proc/sysrq-trigger") else []
    return ["--proc", at, *mask]


def _as_in_pod(root):
    options = [*_proc("/proc"), "--bind", root, "/host", "--symlink", "/host/usr/sbin/chroot", "/usr/sbin/chroot"]
    for name in ("passwd", "group"):
        options += ["--symlink", f"/host/etc/{name}", f"/etc/{name}"]
    return options


def _as_over_ssh(root):
    options = []
    for folder in ("proc", "sys", "run", "etc", "var"):
        options += ["--bind", root / folder, f"/{folder}"]
    programs = [path.relative_to(root) for folder in ("usr/bin", "usr/sbin") for path in (root / folder).iterdir()]
    others = ("dev/kmsg", "usr/lib64", "usr/lib/modules", "usr/lib/systemd", "usr/local/nvidia", tree.GKE_ROOT)
    for path in (*programs, *others, tree.FABRIC_CONFIG):
        if (root / path).exists():
            options += ["--symlink", f"/.lab/root/{path}", f"/{path}"]
    return options


def _as_entered(root):
    return [*_as_over_ssh(root), "--symlink", "/.lab/code/nsenter", "/usr/bin/nsenter"]


@functools.cache
def _base_system():
    options = ["--dir", "/usr/sbin", "--dir", "/usr/lib"]
    for folder in ("bin", "sbin", "lib"):
        options += ["--symlink", f"usr/{folder}", f"/{folder}"]
    for name in TOOLS.split():
        options += ["--ro-bind", os.path.realpath(shutil.which(name, path="/usr/bin:/bin")), f"/usr/bin/{name}"]
    for path in ("/lib64", *Path("/usr/lib").glob("*-linux-gnu"), *Path("/usr/lib").glob("ld-*")):
        options += ["--ro-bind-try", path, path]
    return options


@functools.cache
def _python():
    options, python = [], os.path.realpath(sys.executable)
    if Path(python).parents[1] == Path(sys.prefix) != Path(sys.base_prefix):
        python = os.path.realpath(f"{sys.base_prefix}/bin/python{sysconfig.get_python_version()}")
    libraries = sysconfig.get_path("stdlib") if sys.base_prefix == "/usr" else Path(python).parents[1] / "lib"
    for path in (libraries, python):
        options += ["--ro-bind-try", path, path]
    # A node has only the standard library.
    installed = Path(sysconfig.get_path("stdlib"), "site-packages")
    options += ["--tmpfs", installed] * installed.is_dir()
    if python != "/usr/local/bin/python3":
        options += ["--symlink", python, "/usr/local/bin/python3"]
    return options
