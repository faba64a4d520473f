# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What Redfish and IPMI share: the user's settings, and proof of the machine's identity."""

from __future__ import annotations

import ipaddress
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ._method import Refused, Target

BMC_OPTIONS: dict[str, dict[str, Any]] = {
    "protocol": {"type": "str", "choices": ["redfish", "ipmi"]},
    "address": {"type": "str"},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "validate_certs": {"type": "bool", "default": True},
    "ca_cert": {"type": "path"},
    "system_id": {"type": "str"},
    "cipher_suite": {"type": "int"},
    "verify_identity": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 30},
}

_SCHEMES = {"redfish": ("", "https", "http", "redfish"), "ipmi": ("", "ipmi")}


@dataclass(frozen=True)
class Settings:
    scheme: str
    host: str
    port: int | None
    username: str
    password: str = field(repr=False)
    validate_certs: bool
    ca_cert: str | None
    system_id: str | None
    cipher_suite: int | None
    verify_identity: bool
    timeout: int

    @property
    def netloc(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def is_given(bmc: Mapping[str, Any] | None) -> bool:
    """Whether the user set anything. Half a BMC is a mistake to report, not a reason to use another method."""
    return any(
        value not in (None, "") and "default" not in BMC_OPTIONS.get(key, {}) for key, value in (bmc or {}).items()
    )


def has_login_in_environment() -> bool:
    return bool(os.environ.get("GPUFLEET_BMC_USERNAME"))


def protocol(target: Target) -> str:
    options = _options(target)
    return options["protocol"] or (
        "ipmi" if (options["address"] or "").strip().lower().startswith("ipmi:") else "redfish"
    )


def settings(target: Target, method: str) -> Settings:
    options = _options(target)
    scheme, host, port, path = _address(target.name, (options["address"] or "").strip(), method)
    login = {}
    for key in ("username", "password"):
        variable = f"GPUFLEET_BMC_{key.upper()}"
        login[key] = options[key] or os.environ.get(variable, "")
        if not login[key]:
            raise Refused(
                f"{target.name}: the BMC's {key} is not set.",
                f"set gpufleet_bmc.{key}, or {variable} in the controller's environment.",
            )
    if options["timeout"] < 1:
        raise Refused(f"{target.name}: gpufleet_bmc.timeout is not positive.", "give it a number of seconds.")
    return Settings(
        scheme="http" if scheme == "http" else "https",
        host=host,
        port=port,
        username=login["username"],
        password=login["password"],
        validate_certs=options["validate_certs"],
        ca_cert=options["ca_cert"],
        system_id=options["system_id"] or path.partition("/Systems/")[2].strip("/") or None,
        cipher_suite=options["cipher_suite"],
        verify_identity=options["verify_identity"],
        timeout=options["timeout"],
    )


def _options(target: Target) -> dict[str, Any]:
    given = {key: value for key, value in (target.bmc or {}).items() if value not in (None, "")}
    # The validator's messages quote values, so it never sees the password.
    password = given.pop("password", "")
    result = ArgumentSpecValidator(BMC_OPTIONS).validate(given)
    if result.error_messages:
        raise Refused(
            f"{target.name}: the BMC settings are not valid: {' '.join(result.error_messages)}",
            "correct gpufleet_bmc for this host.",
        )
    return {**result.validated_parameters, "password": str(password)}


def _address(node: str, address: str, method: str) -> tuple[str, str, int | None, str]:
    # The address stays out of these messages: a malformed one may hold a password.
    advice = "set gpufleet_bmc.address to a host name or IP address, with a port if it needs one."
    if not address:
        raise Refused(f"{node}: the {method} method needs the address of the node's BMC.", advice)
    if "@" in address:
        raise Refused(
            f"{node}: the BMC's address holds credentials.", "move them to gpufleet_bmc.username and .password."
        )
    if _is_ipv6(address):
        address = f"[{address}]"
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or host.startswith("-") or len(host.split()) > 1:
        raise Refused(f"{node}: the BMC's address cannot be read.", advice)
    if parts.scheme not in _SCHEMES[method]:
        raise Refused(f"{node}: a BMC address that starts with {parts.scheme}:// does not fit {method}.", advice)
    return parts.scheme, host, port, parts.path


def _is_ipv6(text: str) -> bool:
    try:
        return ipaddress.ip_address(text).version == 6
    except ValueError:
        return False


def parse_uuid(text: object) -> uuid.UUID | None:
    """The UUID, or None for what cannot identify a machine, such as the placeholders of unprogrammed boards."""
    try:
        value = uuid.UUID(str(text).strip())
    except ValueError:
        return None
    placeholders = ("0" * 32, "f" * 32, "03000200040005000006000700080009", "00020003000400050006000700080009")
    return None if value.hex in placeholders else value


def same_machine(node: uuid.UUID | None, reported: uuid.UUID | None) -> bool:
    """Whether two UUIDs are one, in any byte order. SMBIOS swaps the first three groups, and IPMI reverses all."""
    if node is None or reported is None:
        return False
    return reported.bytes in (node.bytes, node.bytes_le, node.bytes[::-1], node.bytes_le[::-1])


def wrong_machine(target: Target, bmc: Settings, reported: list[uuid.UUID]) -> Refused:
    opt_out = "gpufleet_bmc.verify_identity to false"
    if not reported or parse_uuid(target.system_uuid) is None:
        return Refused(
            f"{target.name}: cannot prove that the BMC at {bmc.netloc} belongs to this node, "
            f"because the {'node' if reported else 'BMC'} reports no usable UUID.",
            f"confirm the address by other means, then set {opt_out} for this host.",
        )
    return Refused(
        f"{target.name}: the BMC at {bmc.netloc} belongs to another machine: it reports "
        f"{', '.join(map(str, reported))}, and the node's system UUID is {target.system_uuid}.",
        f"correct gpufleet_bmc.address. Only if this firmware is known to report another UUID, set {opt_out}.",
    )


def warnings(target: Target, bmc: Settings, is_off: bool) -> list[str]:
    found = []
    if not bmc.verify_identity:
        found.append(f"{target.name}: verify_identity is off, so nothing proves that {bmc.netloc} is this node's BMC.")
    if is_off:
        found.append(f"{target.name}: the machine is powered off. A reboot will power it on.")
    return found
