"""Describe the guest's container images, as `docker save` would, in a folder that holds their layers."""

import hashlib
import json
import sys
from pathlib import Path

PATH = "PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
IMAGES = {
    "python:3.12-slim": (["base.tar"], {"Cmd": ["python3"]}),
    "lab/pause:latest": (["base.tar"], {"Entrypoint": ["sleep", "infinity"]}),
    "nvidia/operand:v26.3.3": (["base.tar", "operand.tar"], {"Entrypoint": ["operand"]}),
}


def main(folder):
    manifest = []
    for number, (name, (layers, settings)) in enumerate(IMAGES.items()):
        digests = [f"sha256:{hashlib.sha256((folder / layer).read_bytes()).hexdigest()}" for layer in layers]
        config = {"architecture": "amd64", "os": "linux", "config": {"Env": [PATH], **settings}}
        (folder / f"{number}.json").write_text(
            json.dumps({**config, "rootfs": {"type": "layers", "diff_ids": digests}})
        )
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": layers})
    (folder / "manifest.json").write_text(json.dumps(manifest))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
