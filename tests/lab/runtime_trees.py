"""A container runtime's files in a bare folder, which has no program to run and no service to restart."""

from types import SimpleNamespace

from ansible_collections.gpufleet.ops.plugins.module_utils.host._host import Host
from ansible_collections.gpufleet.ops.plugins.module_utils.toolkit import _removal, _runtime

from .host import HostSpec, stack

V2 = 'plugins."io.containerd.grpc.v1.cri".containerd'
V3 = "plugins.'io.containerd.cri.v1.runtime'.containerd"
MAIN, DROP_IN = "etc/containerd/config.toml", "etc/containerd/conf.d/99-nvidia.toml"
FOLDER = "usr/local/nvidia/toolkit"
BINARY = f"/{FOLDER}/nvidia-container-runtime"


def runtime(name, binary=None, cri=V2):
    options = f'  [{cri}.runtimes.{name}.options]\n    BinaryName = "{binary}"\n' if binary else ""
    return f'\n[{cri}.runtimes.{name}]\n  runtime_type = "io.containerd.runc.v2"\n{options}'


def config(default, *runtimes, cri=V2):
    return f'# Ours.\n[{cri}]\n  default_runtime_name = "{default}" # chosen\n{"".join(runtimes)}\n# Kept.\n[debug]\n'


def daemon(*argv, unit=None, cgroup=None):
    """The files of a running process."""
    cgroup = cgroup or (f"/system.slice/{unit}" if unit else "/user.slice/session-3.scope")
    return {"proc/5/comm": f"{argv[0]}\n", "proc/5/cmdline": "\0".join(argv), "proc/5/cgroup": f"0::{cgroup}\n"}


class Tree:
    def __init__(self, root):
        self.root = root

    def write(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def files(self):
        paths = {str(path.relative_to(self.root)): path for path in self.root.rglob("*") if path.is_file()}
        return {
            name: path.read_bytes().decode(errors="replace") for name, path in paths.items() if "gpufleet/" not in name
        }

    def remove(self, default=None, check=False):
        return _removal.remove(Host(str(self.root)), default, 5, check)

    def restore(self):
        return _removal.remove(Host(str(self.root)), None, 5, False, config_only=True)

    def prepare(self, default=None, check=False):
        return _removal.prepare(Host(str(self.root)), default, check)

    def read(self):
        return _runtime.read(Host(str(self.root)))

    def start_toolkit(self, **switches):
        """Write the config of a stand-in node with these switches, and let the operator's toolkit change it."""
        self._state = SimpleNamespace(spec=HostSpec(**switches))
        (self.root / ".lab").mkdir(exist_ok=True)
        if not (self.root / MAIN).exists():
            stack.write_plain_runtime_config(self.root, self._state.spec)
        stack.install_toolkit(self.root, self._state)

    def stop_toolkit(self):
        stack.remove_toolkit(self.root, self._state)
