"""The stand-in nvidia-smi. It knows the calls listed in `run`, and refuses any other."""

from . import cuda, kernel, mig, refusals, smi_xml
from .smi_xml import bus_id

IN_USE = "In use by another client"
NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
    "Make sure that the latest NVIDIA driver is installed and running."
)
BAD_ARGUMENTS = "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help."
LONG = {"--query": "-q", "--xml-format": "-x", "--list-gpus": "-L", "--gpu-reset": "-r", "--id": "-i"}
LONG.update({"--multi-instance-gpu": "-mig", "--persistence-mode": "-pm"})
# These keep a GPU from being reset, but use no instance and let Hopper change its mode.
DAEMONS = ("nvidia-persistenced", "nv-fabricmanager")


def run(state, args):
    """Return the exit code and the output. All of it goes to stdout, errors too."""
    code, lines = _run(state, args)
    return code, "".join(line.rstrip("\n") + "\n" for line in lines)


def _run(state, args):
    if not kernel.is_live(state, "nvidia"):
        return 9, [NO_DRIVER]
    if state.spec.version_mismatch:
        kernel.log(state, f"NVRM: API mismatch: the client has the version {state.spec.driver_version}, but")
        kernel.log(state, f"NVRM: this kernel module has the version {kernel.loaded_version(state)}.  Please")
        library = state.spec.driver_version.rpartition(".")[0]
        return 18, ["Failed to initialize NVML: Driver/library version mismatch", f"NVML library version: {library}"]
    if state.spec.smi == "garbage":
        return 0, ['<?xml version="1.0" ?>\n<nvidia_smi_log>\n\t<gpu id="0000\x01\x02']
    options = _options(args)
    kernel.log_refusals(state, refusals.AT_OPEN)
    listed = _listed(state)
    chosen = _choose(listed, options.pop("-i")) if "-i" in options else listed
    command = COMMANDS.get(" ".join(sorted(options)))
    if command is None:
        return 2, [BAD_ARGUMENTS]
    if not chosen:
        return 6, ["No devices were found"]
    lost, healthy = [gpu for gpu in chosen if gpu.lost], [gpu for gpu in chosen if not gpu.lost]
    if lost and state.spec.messages == "old":
        return 255, [f"Unable to determine the device handle for GPU{bus_id(lost[0])[4:]}: Unknown Error"]
    warnings = [
        f"Unable to determine the device handle for GPU{listed.index(gpu)}: {bus_id(gpu)[4:]}: Unknown Error"
        for gpu in lost
    ]
    if not healthy:
        return 6, [*warnings, "No devices were found"]
    code, lines = command(state, {listed.index(gpu): gpu for gpu in healthy}, options)
    return code, warnings + lines


def _listed(state):
    return [gpu for gpu in state.gpus if kernel.is_taken(gpu) and not gpu.init_failed]


def _options(args):
    words = [part for arg in args for part in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    options = {}
    while words:
        word = words.pop(0)
        word = LONG.get(word, word)
        if word not in ("-i", "-mig", "-cgi", "-pm", "--query-gpu", "--format"):
            options[word] = True
        elif words:
            options[word] = words.pop(0)
        else:
            return {"incomplete": True}
    return options


def _choose(gpus, ids):
    names = {
        name.lower(): gpu for n, gpu in enumerate(gpus) for name in (str(n), gpu.uuid, gpu.pci_address, bus_id(gpu))
    }
    chosen = [names.get(name.lower()) for name in ids.split(",")]
    return chosen if all(chosen) else []


def _clients(state, gpu):
    device = f"/dev/nvidia{state.gpus.index(gpu)}"
    return [process for process in state.processes if device in process.devices]


def _worked_on(state, gpu):
    return any(process.command not in DAEMONS for process in _clients(state, gpu))


def _reset_refusal(state, gpu):
    if state.spec.virtual:
        return "Not Supported"
    return IN_USE if _clients(state, gpu) or kernel.module(state, "nvidia_drm") else None


def _query(state, gpus, options):
    return 0, [smi_xml.document(state, gpus.values(), len(_listed(state)))]


def _query_as_text(state, gpus, options):
    fields = (("Product Name", "name"), ("GPU UUID", "uuid"), ("VBIOS Version", "vbios"))
    blocks = (
        [f"GPU {bus_id(gpu)}", *(f"    {key:38}: {getattr(gpu, name)}" for key, name in fields)]
        for gpu in gpus.values()
    )
    return 0, ["==============NVSMI LOG==============", *(line for block in blocks for line in block)]


def _query_as_csv(state, gpus, options):
    if options["--format"] != "csv,noheader,nounits":
        return 2, [BAD_ARGUMENTS]
    lines = []
    for index, gpu in gpus.items():
        fields = {
            "index": index,
            "pci.bus_id": bus_id(gpu),
            "pci.device_id": f"0x{gpu.device_id:04X}10DE",
            "uuid": gpu.uuid,
            "name": gpu.name,
            "serial": kernel.serial(gpu),
            "vbios_version": gpu.vbios,
            "driver_version": kernel.loaded_version(state),
            "memory.total": mig.memory(gpu),
            "mig.mode.current": gpu.mig.capitalize() if gpu.mig else "[N/A]",
            "mig.mode.pending": gpu.mig_pending.capitalize() if gpu.mig else "[N/A]",
        }
        names = options["--query-gpu"].split(",")
        if unknown := [name for name in names if name not in fields]:
            return 2, [f'Field "{unknown[0]}" is not a valid field to query.']
        lines.append(", ".join(str(fields[name]) for name in names))
    return 0, lines


def _compute_instances(gpu):
    """The name of each. One that does not fill its GPU instance says how many slices it has."""
    prefix = f"{gpu.mig_slices}c." if gpu.mig_slices else ""
    return [prefix + profile for profile in mig.instances(gpu)[: gpu.compute_instances]]


def _list(state, gpus, options):
    lines = []
    for index, gpu in gpus.items():
        lines.append(f"GPU {index}: {gpu.name} (UUID: {gpu.uuid})")
        for n, profile in enumerate(_compute_instances(gpu)):
            lines.append(f"  MIG {profile}      Device  {n}: (UUID: {cuda.mig_uuid(gpu, n)})")
    return 0, lines


def _summary(state, gpus, options):
    """Only this call checks the infoROM."""
    corrupt = [gpu for gpu in gpus.values() if gpu.inforom_corrupt]
    warnings = [f"WARNING: infoROM is corrupted at gpu {bus_id(gpu)[4:]}" for gpu in corrupt]
    return 14 if corrupt else 0, [*_list(state, gpus, options)[1], *warnings]


def _nvlink_status(state, gpus, options):
    lines = []
    for index, gpu in gpus.items():
        if not gpu.nvlinks or "nvlink" in gpu.failing_queries:
            continue
        lines.append(f"GPU {index}: {gpu.name} (UUID: {gpu.uuid})")
        if gpu.nvlinks_down >= gpu.nvlinks or gpu.mig == "enabled" or state.spec.fabric_mode:
            lines.append("NVML: Unable to retrieve NVLink information as all links are inActive")
        else:
            lines += [f"\t Link {n}: {'<inactive>' if n < gpu.nvlinks_down else '25 GB/s'}" for n in range(gpu.nvlinks)]
    return 0, lines


def _set_mode(state, gpus, options):
    verb = {"0": "disable", "1": "enable", "DISABLED": "disable", "ENABLED": "enable"}.get(options["-mig"])
    if verb is None:
        return 2, [BAD_ARGUMENTS]
    wanted, lines = verb + "d", []
    for gpu in gpus.values():
        changes, needs_reset = gpu.mig != wanted, gpu.architecture == "Ampere"
        busy = changes and (gpu.mig_instances or (not needs_reset and _worked_on(state, gpu)))
        if not gpu.mig or busy:
            lines.append(f"Unable to {verb} MIG Mode for GPU {bus_id(gpu)}: {IN_USE if gpu.mig else 'Not Supported'}")
            return 255 if gpu.mig else 3, [*lines, "Terminating early due to previous errors."]
        gpu.mig_pending = wanted
        refusal = changes and needs_reset and _reset_refusal(state, gpu)
        if refusal:
            lines.append(f"Warning: MIG mode is in pending {verb} state for GPU {bus_id(gpu)}:{refusal}")
            lines.append("Reboot the system or try nvidia-smi --gpu-reset to make MIG mode effective")
        else:
            if not (needs_reset and state.spec.reset_does_nothing):
                gpu.mig = wanted
            lines.append(f"{wanted.capitalize()} MIG Mode for GPU {bus_id(gpu)}")
        kernel.event(state, "mig_mode", gpu=gpu.pci_address, current=gpu.mig, pending=wanted)
    return 0, [*lines, "All done."]


def _set_persistence(state, gpus, options):
    """Asks the persistence daemon, where one runs, to open or close each GPU."""
    wanted = {"0": "Disabled", "1": "Enabled", "DISABLED": "Disabled", "ENABLED": "Enabled"}.get(options["-pm"])
    if wanted is None:
        return 2, [BAD_ARGUMENTS]
    devices = {f"/dev/nvidia{state.gpus.index(gpu)}" for gpu in gpus.values()}
    for daemon in (each for each in state.processes if each.command == "nvidia-persistenced"):
        others = set(daemon.devices) - devices
        daemon.devices = sorted(others | devices if wanted == "Enabled" else others)
    return 0, [*(f"{wanted} persistence mode via daemon for GPU {bus_id(gpu)}." for gpu in gpus.values()), "All done."]


def _reset(state, gpus, options):
    refused = [(gpu, _reset_refusal(state, gpu)) for gpu in gpus.values() if _reset_refusal(state, gpu)]
    if refused and state.spec.virtual and state.spec.messages == "old":
        return 3, [f"Resetting GPU {bus_id(refused[0][0])} is not supported."]
    if refused:
        lines = [f"  GPU {bus_id(gpu)}: {reason}" for gpu, reason in refused]
        return 3 if state.spec.virtual else 255, ["The following GPUs could not be reset:", *lines]
    for gpu in gpus.values():
        if not state.spec.reset_does_nothing:
            kernel.reset_gpu(gpu)
        kernel.event(state, "gpu_reset", gpu=gpu.pci_address)
    return 0, [*(f"GPU {bus_id(gpu)} was successfully reset." for gpu in gpus.values()), "All done."]


def _mig(command):
    def on_enabled_gpus(state, gpus, options):
        if not any(gpu.mig for gpu in gpus.values()):
            return 6, ["No MIG-supported devices found."]
        enabled = {index: gpu for index, gpu in gpus.items() if gpu.mig == "enabled"}
        return command(state, enabled, options) if enabled else (6, ["No MIG-enabled devices found."])

    return on_enabled_gpus


def _destroy(state, gpus, options):
    what, field = ("compute", "compute_instances") if "-dci" in options else ("GPU", "mig_instances")
    lines = []
    for index, gpu in gpus.items():
        count = getattr(gpu, field)
        if not count:
            continue
        working = any(each.command not in DAEMONS and not each.unit for each in _clients(state, gpu))
        if working or (what == "GPU" and gpu.compute_instances):
            lines.append(f"Unable to destroy {what} instance ID  7 from GPU {index:2}: {IN_USE}")
            return 19, [*lines, f"Failed to destroy {what} instances: {IN_USE}"]
        lines += [f"Successfully destroyed {what} instance ID {7 + n:2} from GPU {index:2}" for n in range(count)]
        setattr(gpu, field, 0)
        kernel.event(state, "mig_destroy", gpu=gpu.pci_address, instances=what)
    if lines:
        return 0, lines
    return 6, [f"No {'GPU' if state.spec.messages == 'old' else what} instances found: Not Found"]


def _create(state, gpus, options):
    lines, names = [], options["-cgi"].split(",")
    for index, gpu in gpus.items():
        kernel.event(state, "mig_create", gpu=gpu.pci_address, profiles=names)
        for name in names:
            wanted = [*mig.instances(gpu), name]
            refusal = "Invalid Argument" if name not in mig.profiles(gpu) else "Insufficient Resources"
            if name not in mig.profiles(gpu) or not mig.placements(gpu, wanted) or len(wanted) > gpu.mig_room:
                lines.append(f"Unable to create a GPU instance on GPU {index:2} using profile {name}: {refusal}")
                return 255, [*lines, f"Failed to create GPU instances: {refusal}"]
            lines.append(f"Successfully created GPU instance ID {7 + gpu.mig_instances:2} on GPU {index:2}")
            gpu.mig_profile, gpu.mig_instances = ",".join(wanted), len(wanted)
            gpu.compute_instances += "-C" in options
            gpu.mig_slices = None
    return 0, lines


def _list_instances(state, gpus, options):
    rows = [
        f"| {index:3}  MIG {name:12} {mig.profiles(gpu)[name][2]:6} {7 + n:8} {start:8}:{mig.profiles(gpu)[name][0]} |"
        for index, gpu in gpus.items()
        for n, (name, start) in enumerate(zip(mig.instances(gpu), mig.placements(gpu, mig.instances(gpu))))
    ]
    rule = "+" + "-" * 46 + "+"
    return (
        (0, [rule, f"| {'GPU instances:':<44} |", *rows, rule]) if rows else (6, ["No GPU instances found: Not Found"])
    )


def _list_compute_instances(state, gpus, options):
    rows = [
        f"| {index:3} {7 + n:6}       MIG {name:14} {0:3} {0:9} {0:10}:{name[0]} |"
        for index, gpu in gpus.items()
        for n, name in enumerate(_compute_instances(gpu))
    ]
    rule = "+" + "-" * 64 + "+"
    if not rows:
        return 6, [f"No {'GPU' if state.spec.messages == 'old' else 'compute'} instances found: Not Found"]
    return 0, [rule, f"| {'Compute instances:':<62} |", *rows, rule]


COMMANDS = {
    "--format --query-gpu": _query_as_csv,
    "-lci mig": _mig(_list_compute_instances),
    "": _summary,
    "-s nvlink": _nvlink_status,
    "-L": _list,
    "-q": _query_as_text,
    "-q -x": _query,
    "-mig": _set_mode,
    "-pm": _set_persistence,
    "-r": _reset,
    "-dci mig": _mig(_destroy),
    "-dgi mig": _mig(_destroy),
    "-cgi mig": _mig(_create),
    "-C -cgi mig": _mig(_create),
    "-lgi mig": _mig(_list_instances),
}
