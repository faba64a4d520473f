"""`nvidia-smi -q -x`: the elements that say something about health and MIG, nested as in the real output."""

import time

from . import kernel, mig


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
        for n in range(0 if "mig_devices" in gpu.failing_queries else gpu.compute_instances)
    ]
    fabric = {"ready": ("Completed", "Success"), "not_ready": ("In Progress", "N/A")}.get(state.spec.fabric)
    fabric = ("In Progress", "N/A") if fabric and state.spec.fabric_mode else fabric
    if state.spec.messages == "old":
        reset = "No" if gpu.recovery_action == "None" else "Yes"
        recovery = ("gpu_reset_status", [("reset_required", reset), ("drain_and_reset_recommended", "N/A")])
    else:
        recovery = ("gpu_recovery_action", gpu.recovery_action)
    fabric = ("Completed", "Success") if gpu.fabric_health and not fabric else fabric
    widths = [("max_link_width", "16x"), ("current_link_width", f"{gpu.pcie_width}x")]
    link = ("pci_gpu_link_info", [("link_widths", widths)])
    ids = [("pci_device_id", f"{gpu.device_id:04X}10DE"), ("pci_sub_system_id", f"{gpu.subsystem_id:04X}10DE")]
    virtualization = "VGPU" if gpu.licence else "Pass-Through" if state.spec.virtual else "None"
    return [
        ("product_name", gpu.name),
        ("product_brand", "NVIDIA"),
        ("product_architecture", gpu.architecture),
        ("display_mode", "Requested functionality has been deprecated"),
        ("mig_mode", [("current_mig", mode(gpu.mig)), ("pending_mig", mode(gpu.mig_pending))]),
        ("mig_devices", devices or "None"),
        ("serial", kernel.serial(gpu)),
        ("uuid", gpu.uuid),
        ("vbios_version", gpu.vbios),
        ("board_part_number", "692-2G506-0200-002"),
        ("minor_number", state.gpus.index(gpu)),
        ("gpu_virtualization_mode", [("virtualization_mode", virtualization), ("host_vgpu_mode", "N/A")]),
        recovery,
        ("pci", [*ids, ("pci_bus_id", bus_id(gpu)), link]),
        ("fb_memory_usage", [("total", f"{mig.memory(gpu)} MiB")]),
        ("remapped_rows", _remapped_rows(gpu)),
        ("fabric", [*zip(("state", "status"), fabric or ("N/A", "N/A")), ("health", _fabric_health(gpu))]),
        *_memory(gpu),
        *_clocks(state, gpu),
        *([("vgpu_software_licensed_product", [("license_status", gpu.licence)])] if gpu.licence else []),
        ("compute_mode", gpu.compute_mode),
        ("processes", _processes(state, gpu)),
    ]


def _processes(state, gpu):
    """Only those with a context. A monitor or a device plugin that has the GPU open is not among them."""
    return [
        ("process_info", [("pid", each.pid), ("type", "C"), ("process_name", each.command)])
        for each in state.processes
        if each.computes and f"/dev/nvidia{state.gpus.index(gpu)}" in each.devices
    ]


def _flag(value):
    return "Yes" if value else "No"


def _fabric_health(gpu):
    bandwidth = "Degraded" if gpu.fabric_health == "Limited Capacity" else "Full"
    fields = {"summary": gpu.fabric_health, "bandwidth": bandwidth, "route_unhealthy": gpu.fabric_health == "Unhealthy"}
    return [(name, value if gpu.fabric_health else "N/A") for name, value in fields.items()]


def _memory(gpu):
    """The count for life is above 0 on many a sound card."""

    def counts(*numbers):
        shown = ["Unknown Error"] * 2 if "ecc" in gpu.failing_queries else numbers
        return list(zip(("dram_correctable", "dram_uncorrectable"), shown))

    errors = [
        ("volatile", counts(3, gpu.ecc_uncorrectable)),
        ("aggregate", counts(41, gpu.ecc_uncorrectable + 1)),
        *((f"{unit}_repair_pending", _flag(gpu.repair_pending == unit)) for unit in ("channel", "tpc")),
        ("unrepairable_memory", _flag(gpu.unrepairable_memory)),
    ]
    pages = ("N/A", "N/A") if gpu.retired_pages is None else (gpu.retired_pages // 2, (gpu.retired_pages + 1) // 2)
    causes = ("multiple_single_bit_retirement", "double_bit_retirement")
    retired = [(cause, [("retired_count", count)]) for cause, count in zip(causes, pages)]
    return [("ecc_errors", errors), ("retired_pages", retired)]


def _clocks(state, gpu):
    """An idle GPU and a power cap are reasons too, and no fault."""
    word = "throttle" if state.spec.messages == "old" else "event"
    active = {"gpu_idle": gpu.idle, "hw_slowdown": gpu.slowdown in ("thermal", "power_brake")}
    active["sw_thermal_slowdown"] = gpu.slowdown == "sw_thermal"
    active.update({f"hw_{cause}_slowdown": gpu.slowdown == cause for cause in ("thermal", "power_brake")})
    reasons = [(f"clocks_{word}_reason_{name}", "Active" if on else "Not Active") for name, on in active.items()]
    total = {"power_brake": "hw_power_brake", "sw_thermal": "sw_therm_slowdown"}.get(gpu.slowdown, "hw_therm_slowdown")
    seconds = {"sw_power_cap": 900, "sw_therm_slowdown": 7, "hw_therm_slowdown": 0, "hw_power_brake": 0}
    seconds[total] = gpu.slowed_seconds
    totals = [(f"clocks_event_reasons_counters_{name}", f"{each * 10**6} us") for name, each in seconds.items()]
    return [(f"clocks_{word}_reasons", reasons), *[("clocks_event_reasons_counters", totals)] * (word == "event")]


def _remapped_rows(gpu):
    if gpu.architecture in ("Turing", "Volta") or (gpu.architecture == "Hopper" and gpu.mig == "enabled"):
        return "N/A"
    return [
        ("remapped_row_corr", 0),
        ("remapped_row_unc", 1 if gpu.row_remap else 0),
        ("remapped_row_pending", "Yes" if gpu.row_remap == "pending" else "No"),
        ("remapped_row_failure", "Yes" if gpu.row_remap == "failed" else "No"),
    ]
