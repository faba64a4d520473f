"""What pods leave in a node's procfs, cgroups and logs, and what `systemctl daemon-reload` does to their devices."""

import json

from . import store, tree

ALWAYS_ALLOWED = ["1:3", "1:5"]


def set_cpu_policy(host, policy):
    state = {"policyName": policy, "defaultCpuSet": "0-95", "checksum": 1353318690}
    store.write(host.root, "var/lib/kubelet/cpu_manager_state", json.dumps(state, separators=(",", ":")))


def link_devices(host):
    """As the operator's validator does."""
    store.write(host.root, "dev/char/195:255", tree.Link("../nvidiactl"))


def start_plugin(host, *arguments, config=None, **env):
    pid = host.hold(command="nvidia-device-plugin")
    env = {"PATH": "/usr/bin", **env, **({"CONFIG_FILE": "/config/config.yaml"} if config else {})}
    store.write(host.root, f"proc/{pid}/environ", "".join(f"{name}={value}\0" for name, value in env.items()))
    store.write(host.root, f"proc/{pid}/cmdline", "\0".join(["nvidia-device-plugin", *arguments, ""]))
    store.write(host.root, f"proc/{pid}/root/config/config.yaml", config or "")
    store.write(host.root, f"sys/fs/cgroup/{_hierarchy(host)}{_pods_folder(host)}", tree.FOLDER)


def log(host, pod, line):
    store.write(host.root, f"var/log/pods/{'_'.join(pod)}/main/0.log", f"2026-01-02T03:04:05.6Z stdout F {line}\n")


class Container:
    """One with the node's first GPU. `by_hook`: NVIDIA's hook allowed it, so the runtime and systemd do not know."""

    def __init__(self, host, pod, by_hook=True, devices=("nvidiactl", "nvidia0")):
        self.host, self.pid = host, host.hold(pod=pod)
        memberships = host.root / f"proc/{self.pid}/cgroup"
        path = memberships.read_text().splitlines()[0].split(":")[2]
        if host.spec.cgroups == "v1":
            memberships.write_text(f"7:devices:{path}\n{memberships.read_text()}")
        self.cgroup = f"sys/fs/cgroup/{_hierarchy(host)}{path[1:]}"
        self.known = ALWAYS_ALLOWED + ([] if by_hook else ["195:255", "195:0"])
        for name in ("null", *devices):
            store.write(host.root, f"proc/{self.pid}/root/dev/{name}", "")
        store.write(host.root, f"{self.cgroup}/cgroup.procs", "")
        if host.spec.cgroup_driver == "systemd":
            rules = "".join(f"DeviceAllow=/dev/char/{device} rwm\n" for device in self.known)
            unit = f"run/systemd/transient/{path.rpartition('/')[2]}"
            store.write(host.root, unit, "[Scope]\nDelegate=yes\n")
            store.write(host.root, f"{unit}.d/50-DeviceAllow.conf", f"[Scope]\nDeviceAllow=\n{rules}")
        self._allow([*self.known, "195:255", "195:0"])

    def update_cgroup(self):
        """As at a daemon-reload, or when the CPU manager moves it."""
        self._allow(self.known)

    @property
    def was_entered(self):
        return bool((self.host.root / self.cgroup / "cgroup.procs").read_text())

    def _allow(self, devices):
        """Under cgroup v2 only the kernel knows, so a test that plays the kernel asks `allowed`."""
        self.allowed = devices
        if self.host.spec.cgroups == "v1":
            rules = "c *:* m\n" + "".join(f"c {device} rw\n" for device in devices)
            store.write(self.host.root, f"{self.cgroup}/devices.list", rules)


def _hierarchy(host):
    return "devices/" if host.spec.cgroups == "v1" else ""


def _pods_folder(host):
    return "kubepods.slice" if host.spec.cgroup_driver == "systemd" else "kubepods"
