"""A runtime of the host's own that has the name of the toolkit's, as on EKS's AL2023 image."""

import json

import pytest
import tomllib
from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from ansible_collections.gpufleet.ops.plugins.module_utils.host._host import Host
from ansible_collections.gpufleet.ops.plugins.module_utils.toolkit import _runtime
from lab.host import stack
from lab.runtime_trees import BINARY, DROP_IN, MAIN, Tree, config, runtime


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


@pytest.mark.parametrize("path", [MAIN, DROP_IN])
def test_the_hosts_own_runtime_stays(tree, path):
    files = {path: config("nvidia", runtime("nvidia", "/usr/bin/nvidia-container-runtime"))}
    tree.write(files)
    assert (tree.remove()["changed"], tree.files()) == (False, files)
    assert _runtime.read(Host(str(tree.root))).as_dict() == {"needs_nvidia": False, "configured": False, "files": []}


def test_the_hosts_runtime_returns_from_under_the_drop_in(tree):
    main = config("nvidia", runtime("nvidia", "/usr/bin/nvidia-container-runtime"))
    tree.write({MAIN: main, DROP_IN: config("nvidia", runtime("nvidia", BINARY))})
    tree.remove()
    assert tree.files() == {MAIN: main}


def runtimes(tree):
    return stack.containerd_table(stack.read_toml(tree.root, MAIN))


EKS = stack.containerd_table(tomllib.loads(stack.AL2023))


@pytest.mark.parametrize("drop_in", [False, True])
@pytest.mark.parametrize("end", ["killed", "shuts down", "restarts, then shuts down", "restarts, then killed"])
def test_the_images_runtime_is_as_before(tree, drop_in, end):
    switches = {"own_nvidia_runtime": True, "toolkit_drop_in": drop_in, "toolkit_default_runtime": True}
    tree.start_toolkit(**switches)
    if end != "killed":
        assert tree.read().as_dict()["host_runtime_at_risk"]
        assert tree.prepare(check=True)["changed"] and not (tree.root / "var/lib/gpufleet").exists()
        assert tree.prepare()["saved"] == [{"name": "nvidia", "path": f"/{MAIN}"}]
        assert not tree.prepare()["changed"]
        tree.stop_toolkit()
        assert "runtimes" not in runtimes(tree)
    if end.startswith("restarts"):
        tree.start_toolkit(**switches)
        tree.prepare()
    if end == "restarts, then shuts down":
        tree.stop_toolkit()

    tree.remove()

    assert runtimes(tree) == EKS
    assert tree.read().as_dict() == {"needs_nvidia": False, "configured": False, "files": []}
    assert not tree.remove()["changed"]


@pytest.mark.parametrize("drop_in", [False, True])
def test_for_a_restart_only_the_config_is_put_back(tree, drop_in):
    tree.start_toolkit(own_nvidia_runtime=True, toolkit_drop_in=drop_in, toolkit_default_runtime=True)
    tree.prepare()
    tree.stop_toolkit()
    left = set(tree.files())

    assert tree.restore()["changed"] and not tree.restore()["changed"]

    assert runtimes(tree) == EKS and set(tree.files()) == left
    assert tree.remove()["changed"] and not (tree.root / stack.TOOLKIT).exists()


def test_a_config_that_the_shutdown_deleted_as_empty_comes_back(tree):
    tree.start_toolkit(own_nvidia_runtime=True)
    tree.prepare()
    tree.stop_toolkit()
    (tree.root / MAIN).unlink()
    tree.remove()
    assert stack.read_toml(tree.root, MAIN)["version"] == 2
    assert runtimes(tree) == {key: EKS[key] for key in ("default_runtime_name", "runtimes")}


def test_an_ordinary_host_has_nothing_to_save(tree):
    tree.start_toolkit(toolkit_drop_in=False, toolkit_default_runtime=True)
    assert "host_runtime_at_risk" not in tree.read().as_dict()
    assert not tree.prepare()["changed"]


@pytest.mark.parametrize("default", [None, "runc"])
def test_the_only_runtime_is_not_traded_for_one_without_its_settings(tree, default):
    tree.start_toolkit(own_nvidia_runtime=True, toolkit_drop_in=False)
    (tree.root / stack.HOST_RUNTIME).unlink()
    before = tree.files()
    for step in (tree.remove, tree.prepare):
        with pytest.raises(FleetError, match="SystemdCgroup"):
            step(default)
    assert tree.files() == before and tree.read().as_dict()["host_runtime_at_risk"]


def test_beside_runc_the_hosts_runtime_returns_and_the_default_is_asked_for(tree):
    tree.start_toolkit(toolkit_drop_in=False, toolkit_default_runtime=True)
    tree.write({stack.HOST_RUNTIME: ""})
    (tree.root / stack.HOST_RUNTIME).chmod(0o755)
    with pytest.raises(FleetError, match="one of: nvidia, runc"):
        tree.prepare()
    tree.prepare("runc")
    tree.stop_toolkit()
    tree.remove("runc")
    assert runtimes(tree)["default_runtime_name"] == "runc"
    assert runtimes(tree)["runtimes"]["nvidia"]["options"]["BinaryName"] == f"/{stack.HOST_RUNTIME}"


def test_dockers_own_nvidia_runtime_outlives_the_shutdown(tree):
    path = "etc/docker/daemon.json"
    tree.write({path: json.dumps({"default-runtime": "nvidia", "runtimes": {"nvidia": {"path": BINARY}}})})
    tree.write({stack.HOST_RUNTIME: ""})
    (tree.root / stack.HOST_RUNTIME).chmod(0o755)
    tree.prepare()
    tree.write({path: json.dumps({"default-runtime": "runc"})})
    tree.remove()
    own = {"nvidia": {"path": f"/{stack.HOST_RUNTIME}"}}
    assert json.loads(tree.files()[path]) == {"default-runtime": "nvidia", "runtimes": own}
