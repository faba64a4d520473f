"""What the stand-in libcuda (libcuda.c) is told about the node's devices."""

from . import kernel

LIBRARIES = ("libcuda.so.1", "libnvidia-ptxjitcompiler.so.1")


def mig_uuid(gpu, instance):
    return f"MIG-{gpu.uuid[4:-1]}{instance}"


def devices(state):
    """A line for each device: UUID, bus ID, the call that goes wrong, how, and whether only in the first process."""
    lines = []
    for gpu in state.gpus:
        if kernel.is_taken(gpu) and not (gpu.lost or gpu.init_failed):
            fault, _, once = (_fault_of_node(state) or gpu.compute or "none=0").partition(" ")
            slices = [mig_uuid(gpu, instance) for instance in range(gpu.compute_instances)]
            for uuid in slices if gpu.mig == "enabled" else [gpu.uuid]:
                lines.append(f"{uuid} {gpu.pci_address.upper()} {fault.replace('=', ' ')} {once == 'once':d}\n")
    return "".join(lines)


def _fault_of_node(state):
    if state.spec.version_mismatch:
        return "cuInit=803"
    if not kernel.is_live(state, "nvidia_uvm"):
        return "cuInit=999"
    return "cuInit=802" if state.spec.fabric == "not_ready" or state.spec.fabric_mode else None
