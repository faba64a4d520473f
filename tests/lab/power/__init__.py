"""Emulators of the things that can reboot a machine.

Each is a context manager on loopback, made with `(workdir, reboot)`. It calls `reboot(node_name, via, mode)` from
one of its own threads when a machine is to go down, and that call must return promptly. `via` is the name of the
reboot method; `mode` is graceful, reset or power_cycle. Heavy libraries load only when an emulator is used.

`Ipmi.missing()` and `Sshd.missing()` name the system programs that are not installed.
"""

from ._common import Machine
from .ec2 import Ec2
from .gce import Gce
from .ipmi import Ipmi
from .redfish import Redfish
from .sshd import Sshd

__all__ = ["Ec2", "Gce", "Ipmi", "Machine", "Redfish", "Sshd"]
