# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a cloud's labels and machine types say about a node's GPUs, before any of NVIDIA's software has run on it."""

from __future__ import annotations

import re
from collections.abc import Mapping

_PRODUCT_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "doks.digitalocean.com/gpu-model",
    "aliyun.accelerator/nvidia_name",
    "gpu.nvidia.com/class",  # CoreWeave
)
# The value of each names the maker of the node's GPUs, or starts with that name.
_MAKER_LABELS = (
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "eks.amazonaws.com/instance-gpu-manufacturer",
    "karpenter.azure.com/sku-gpu-manufacturer",
    "kubernetes.azure.com/accelerator",
    "doks.digitalocean.com/gpu-brand",
    "cluster-api/accelerator",
    "accelerator",
)
_OTHER_MAKER = re.compile(
    r"amd|radeon|(?<![a-z])mi\d\d|\bv[5-7][12]0|inferentia|trainium|neuron|\b(inf|trn)\d|habana|gaudi|tpu",
    re.IGNORECASE,
)
_MACHINE_TYPES = (
    r"(ml\.)?(?!g4ad)(p|gr?)\d[a-z0-9-]*\.(\d*x?large|metal.*)",  # EC2's P and G families. g4ad has AMD cards.
    r"a[2-4]x?-[a-z]+gpu-.+|g[24]-(standard|custom)-.+",  # Compute Engine
    r"standard_n(cc?|d|v)\d+(?!\d|as_v4).*",  # Azure. NVas_v4 has AMD cards, and its other AMD sizes name theirs.
    r"(bm|vm)\.gpu.*",  # OCI
    r"ecs\.(ebm|scc|[sv])?gn\d.*",  # Alibaba Cloud
    r"(gn\d+[a-z]*|gt4|pnv\d[a-z]*)\.\d*x?large\d+",  # Tencent Cloud
    r"gx\d[a-z]?[.-]\d+x\d+.*",  # IBM Cloud
    r"l4-\d+(-\d+g)?|(t[12]|a10)-(le-)?\d\d+",  # Scaleway and OVHcloud
    r"gpu-\d{4}(ada|-s).*|vcg-a\d\d.*",  # DigitalOcean, Scaleway and Vultr
    r"(.*([^a-z]|\dx))?(([ahv]100|h200|[ah]800|l40|gh200|gb[23]00)(?!\d)|rtx).*",  # Any type that names the card
)
_GPU_MACHINE_TYPE = re.compile("|".join(_MACHINE_TYPES), re.IGNORECASE)
# On these clouds the machine type alone decides whether there is a GPU. k3s and RKE2 put their own name in its place.
_FIXED_TYPE = re.compile(r"(aws:|azure:|oci:|ocid1\.)\S* \S+[._]\S+")


def machine_type(labels: Mapping[str, str]) -> str:
    return labels.get("node.kubernetes.io/instance-type") or labels.get("beta.kubernetes.io/instance-type", "")


def product(labels: Mapping[str, str]) -> str | None:
    return next(
        (labels[key] for key in _PRODUCT_LABELS if labels.get(key) and not _OTHER_MAKER.search(labels[key])), None
    )


def promises_gpus(labels: Mapping[str, str]) -> bool:
    """Whether these labels of a Node say that its machine has NVIDIA's GPUs."""
    if any(labels.get(key, "").lower().startswith("nvidia") for key in _MAKER_LABELS):
        return True
    return bool(product(labels) or _GPU_MACHINE_TYPE.fullmatch(machine_type(labels))) and not _has_other_maker(labels)


def rules_out_gpus(labels: Mapping[str, str], provider_id: str) -> bool:
    """For a node that promises none of NVIDIA's GPUs: whether its cloud says that it has none."""
    return _has_other_maker(labels) or bool(_FIXED_TYPE.fullmatch(f"{provider_id} {machine_type(labels)}"))


def _has_other_maker(labels: Mapping[str, str]) -> bool:
    if "nvidia.com/gpu.product" in labels:  # GPU feature discovery has seen a card.
        return False
    values = [labels.get(key, "") for key in (*_MAKER_LABELS, *_PRODUCT_LABELS, "cloud.google.com/gke-tpu-accelerator")]
    return any(_OTHER_MAKER.search(value.replace("_", "-")) for value in [*values, machine_type(labels)])
