"""Turn a Workload into a manifest."""

from __future__ import annotations

from .scenario import Workload


def manifest(workload: Workload) -> dict:
    metadata = {"name": workload.name, "namespace": workload.namespace}
    labels = {"app": workload.name, **workload.labels}
    behaviour = {
        "lab/holds-gpu": workload.holds_gpu,
        "lab/start-seconds": workload.start_seconds,
        "lab/stop-seconds": workload.stop_seconds,
    }
    annotations = {key: str(value) for key, value in behaviour.items() if value}
    if workload.run_seconds is not None:
        annotations["lab/run-seconds"] = str(workload.run_seconds)
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": _pod_spec(workload)}
    if workload.kind == "Pod":
        return {"kind": "Pod", "metadata": {**metadata, **template["metadata"]}, "spec": template["spec"]}
    spec = {"template": template}
    if workload.kind != "Job":
        spec["selector"] = {"matchLabels": {"app": workload.name}}
    if workload.kind != "DaemonSet":
        spec["parallelism" if workload.kind == "Job" else "replicas"] = workload.replicas
    return {"kind": workload.kind, "metadata": {**metadata, "labels": labels}, "spec": spec}


def _pod_spec(workload: Workload) -> dict:
    container = {
        "name": "main",
        "image": "lab/workload",
        "resources": {"limits": {"nvidia.com/gpu": workload.gpus} if workload.gpus else {}},
        "volumeMounts": [
            {"name": name, "mountPath": "/dev/shm" if name == "shm" else f"/{name}"} for name in workload.empty_dirs
        ],
    }
    return {
        "containers": [container],
        "volumes": [{"name": name, "emptyDir": fields} for name, fields in workload.empty_dirs.items()],
        "nodeSelector": {"kubernetes.io/hostname": workload.node} if workload.node else {},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "restartPolicy": "Never" if workload.kind == "Job" or workload.run_seconds is not None else "Always",
        **workload.spec,
    }
