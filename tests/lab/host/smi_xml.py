"""`nvidia-smi -q -x`: the elements that say something about health and MIG, nested as in the real output."""

import time

from . import kernel


def bus_id(gpu):
    return "0000" + gpu.pci_address.upper()


def mode(value):
    return value.capitalize() if value else "N/A"


def document(state, gpus, attached):
    head = [("timestamp", time.asctime()), ("driver_version", kernel.loaded_version(state))]
    head += [("cuda_version", "13.0"), ("attached_gpus", attached)]
    body = [(f'gpu id="{bus_id(gpu)}"', _gpu(state, gpu)) for gpu in gpus]
    prolog = '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">\n'
    return prolog + _element("nvidia_smi_log", head + body, "")


def _element(tag, content, indent):
    if isinstance(content, list):
        content = "\n" + "".join(_element(*child, indent + "\t") for child in content) + indent
    return f"{indent}<{tag}>{content}</{tag.split()[0]}>\n"


def _gpu(state, gpu):
    devices = [
        ("mig_device", [("index", n), ("gpu_instance_id", 7 + n), ("compute_instance_id", 0)])
        for n in range(gpu.compute_instances)
    ]
    fabric = {"ready": ("Completed", "Success"), "not_ready": ("In Progress", "N/A")}.get(state.spec.fabric)
    if state.spec.messages == "old":
        reset = "No" if gpu.recovery_action == "None" else "Yes"
        recovery = ("gpu_reset_status", [("reset_required", reset), ("drain_and_reset_recommended", "N/A")])
    else:
        recovery = ("gpu_recovery_action", gpu.recovery_action)
    virtualization = "Pass-Through" if state.spec.virtual else "None"
    return [
        ("product_name", gpu.name),
        ("product_brand", "NVIDIA"),
        ("product_architecture", gpu.architecture),
        ("display_mode", "Requested functionality has been deprecated"),
        ("mig_mode", [("current_mig", mode(gpu.mig)), ("pending_mig", mode(gpu.mig_pending))]),
        ("mig_devices", devices or "None"),
        ("uuid", gpu.uuid),
        ("minor_number", state.gpus.index(gpu)),
        ("gpu_virtualization_mode", [("virtualization_mode", virtualization), ("host_vgpu_mode", "N/A")]),
        recovery,
        ("pci", [("pci_bus", gpu.pci_address[5:7].upper()), ("pci_domain", "0000"), ("pci_bus_id", bus_id(gpu))]),
        ("remapped_rows", _remapped_rows(gpu)),
        ("fabric", list(zip(("state", "status"), fabric or ("N/A", "N/A")))),
        ("processes", []),
    ]


def _remapped_rows(gpu):
    if gpu.architecture in ("Turing", "Volta") or (gpu.architecture == "Hopper" and gpu.mig == "enabled"):
        return "N/A"
    return [
        ("remapped_row_corr", 0),
        ("remapped_row_unc", 1 if gpu.row_remap else 0),
        ("remapped_row_pending", "Yes" if gpu.row_remap == "pending" else "No"),
        ("remapped_row_failure", "Yes" if gpu.row_remap == "failed" else "No"),
    ]
