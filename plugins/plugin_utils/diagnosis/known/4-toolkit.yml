---
component: The container toolkit and libnvidia-container
failures:
  - name: runtime-socket
    messages: ["unable to dial: dial unix ...containerd.sock", "unable to dial: dial unix ...docker.sock"]
    unless: [Successfully signaled]
    cause: The toolkit cannot reach the container runtime at the socket that it was given.
    fix: Set {runtime_env} in the Helm value toolkit.env.
    sources: [NVIDIA/gpu-operator#522, NVIDIA/cloud-native-docs:gpu-operator/getting-started.rst]

  - name: runtime-handler-missing
    messages:
      - no runtime for "{handler}" is configured
      - failed to find runtime handler {handler}
      - RuntimeHandler "{handler}" not supported
    cause: The container runtime has no runtime named {handler}.
    fix: >-
      With the operator's toolkit, set {runtime_env} in the Helm value toolkit.env, so that it edits the config that the
      runtime reads. Without it, install nvidia-container-toolkit on {node}, add the runtime with `nvidia-ctk runtime
      configure`, and restart it.
    sources: [NVIDIA/gpu-operator#432, NVIDIA/gpu-operator#236]

  - name: containerd-config-version
    messages: [unsupported config version]
    cause: This toolkit is too old for the format of containerd's config.
    fix: >-
      Remove your Helm value toolkit.version, so that the chart's own toolkit is used, or upgrade the GPU Operator. The
      node runs {image}.
    sources: [NVIDIA/gpu-operator#2060, NVIDIA/nvidia-container-toolkit#803]

  - name: runtime-config-unreadable
    messages:
      - unable to load containerd config
      - unable to load crio config
      - unable to load docker config
      - "unable to load config: failed to run command"
    cause: The toolkit cannot read the container runtime's config.
    fix: >-
      Set RUNTIME_CONFIG_SOURCE=file, {runtime_env} in the Helm value toolkit.env, and check that the file is valid.
      Toolkits before 1.18 do not know the first of these, so with one of them, upgrade the GPU Operator too.
    sources:
      - NVIDIA/nvidia-container-toolkit:cmd/nvidia-ctk-installer/container/runtime/containerd/containerd.go
      - NVIDIA/nvidia-container-toolkit:CHANGELOG.md
      - NVIDIA/gpu-operator#1099
      - NVIDIA/gpu-operator#1323

  - name: runtime-restart
    messages: [error restarting ... using systemd, "unable to send SIGHUP to "]
    cause: The toolkit has changed the runtime's config, but cannot restart the runtime.
    fix: >-
      Read the container runtime's journal on {node}, and check {runtime_config}. Then check that the Helm value
      toolkit.env has {runtime_env}.
    sources: [NVIDIA/nvidia-container-toolkit:cmd/nvidia-ctk-installer/container/container.go]

  - name: nri-socket
    messages: [failed to find valid nri socket]
    cause: The toolkit is set to run as an NRI plugin, and the container runtime does not offer NRI.
    fix: Turn NRI on in {runtime_config} and restart the runtime, or set the Helm value cdi.nriPluginEnabled=false.
    sources: [NVIDIA/nvidia-container-toolkit:cmd/nvidia-ctk-installer/container/runtime/nri/plugin.go]

  - name: second-toolkit
    messages: [unable to get flock on pidfile]
    cause: Another toolkit container on the node holds the toolkit's lock.
    fix: >-
      Look on {node} for a toolkit pod that is still Terminating, or for a second install of the operator, and remove
      it.
    sources: [NVIDIA/nvidia-container-toolkit:cmd/nvidia-ctk-installer/main.go]

  - name: host-glibc-too-old
    messages: ["version `GLIBC_...not found"]
    cause: One of NVIDIA's programs needs a newer glibc than it finds where it runs, on the host or in its image.
    fix: >-
      For mig-manager on RHEL 8, set the Helm value migManager.version to v0.12.3. For the toolkit, set toolkit.version
      to a tag that was built for your OS, such as one that ends in -ubi8 or -centos7. Or move the node to a newer OS.
      For a program that runs inside its image, use another tag of {image}.
    sources: [NVIDIA/mig-parted#329, NVIDIA/cloud-native-docs:gpu-operator/release-notes.rst]

  - name: runtime-program-missing
    messages:
      - "fork/exec ...nvidia-container-runtime...: no such file"
      - '"nvidia-container-runtime...": executable file not found'
      - "nvidia-container-runtime-hook...: no such file"
    cause: The runtime's config names an NVIDIA program that is not on the node.
    fix: >-
      Install nvidia-container-toolkit on {node}, or let the operator's toolkit pod install it. If you removed the
      toolkit on purpose, take the nvidia runtime out of {runtime_config} and restart the runtime.
    restart: container-toolkit
    sources: [NVIDIA/nvidia-docker#686]

  - name: cdi-hook-missing
    messages: ["fork/exec ...nvidia-ctk: no such file", "fork/exec ...nvidia-cdi-hook: no such file"]
    cause: The CDI spec names a hook program at a path where the host does not have it.
    fix: >-
      Set NVIDIA_CDI_HOOK_PATH in the Helm value devicePlugin.env to the path of nvidia-cdi-hook on {node}. On Talos
      that is /usr/local/bin/nvidia-cdi-hook.
    sources: [siderolabs/talos#13021, siderolabs/docs#449]

  - name: low-level-runtime-missing
    messages: [no runtime binary found]
    cause: NVIDIA's runtime cannot find runc or crun, which it hands the container to.
    fix: >-
      On {node}, add the full path of runc or crun to `runtimes` in the config.toml of nvidia-container-runtime, or link
      it into /usr/bin.
    sources: [NVIDIA/nvidia-container-toolkit:internal/oci/runtime_low_level.go]

  - name: cdi-device-unknown
    messages: ["unresolvable CDI devices {device}"]
    cause: No CDI spec that the runtime reads has the device {device}.
    fix: >-
      Check with `nvidia-ctk cdi list` on {node}, and check that the runtime reads /var/run/cdi. The toolkit pod writes
      the spec for management.nvidia.com as it starts. If that pod itself fails so, make runc the default runtime in
      {runtime_config} and restart the runtime. With a host toolkit, run `nvidia-ctk cdi generate
      --output=/var/run/cdi/nvidia.yaml`.
    restart: container-toolkit
    sources: [NVIDIA/gpu-operator#531, NVIDIA/nvidia-container-toolkit#1239, kubernetes-sigs/dra-driver-nvidia-gpu#736]

  - name: persistenced-socket-missing
    messages: ["nvidia-persistenced/socket: no such", 'nvidia-persistenced/socket"...no such']
    cause: The container is to get the socket of nvidia-persistenced, and that daemon does not run.
    fix: >-
      With a host driver, run `systemctl enable --now nvidia-persistenced` on {node}. With the operator's driver, delete
      the driver pod.
    sources: [NVIDIA/nvidia-docker#1300]

  - name: cdi-spec-outdated
    messages:
      - failed to stat CDI host device
      - 'error mounting "...nvidia...no such file or directory'
      - "failed to fulfil mount request: ...nvidia"
    cause: >-
      The container is to get a driver file or device that is gone. This happens when the driver changes after the CDI
      spec was written.
    fix: >-
      With a host toolkit, run `nvidia-ctk cdi generate` on {node} again, and delete older NVIDIA specs in /etc/cdi and
      /var/run/cdi.
    restart: container-toolkit
    sources: [NVIDIA/gpu-operator#778, NVIDIA/nvidia-container-toolkit#885]

  - name: driver-root-wrong
    messages:
      - "failed to ...CDI spec...failed to locate"
      - "failed to ...CDI spec...not found"
      - "unable to create cdi spec file...not found"
      - Has the NVIDIA GPU driver been set up?
      - "libnvidia-ml.so.1: not found, current contents"
      - failed to locate driver libraries
      - 'error locating "libnvidia-ml.so.1"'
    cause: The pod does not find the driver's libraries under the driver root that it was given.
    fix: >-
      Set the Helm value nvidiaDriverRoot (device plugin, DRA driver) or hostPaths.driverInstallDir (operator) to where
      the driver is on {node}: {driver_root}.
    sources:
      - NVIDIA/k8s-device-plugin#621
      - NVIDIA/k8s-dra-driver-gpu:hack/kubelet-plugin-prestart.sh
      - modelplaneai/modelplane#203

  - name: hook-called-directly
    messages: [invoking the NVIDIA Container Runtime Hook directly]
    cause: The toolkit is in CDI or CSV mode, but an old OCI hook still calls it directly.
    fix: Remove oci-nvidia-hook.json from the hooks.d folders on {node}, and run the pod with the RuntimeClass nvidia.
    sources: [NVIDIA/nvidia-container-toolkit:cmd/nvidia-container-runtime-hook/main.go]

  - name: bpf-hardening
    messages: ["failed to add device rules...load program: invalid argument"]
    cause: libnvidia-container cannot extend the container's device filter. The kernel's BPF hardening causes that.
    fix: >-
      On {node}, run `sysctl -w net.core.bpf_jit_harden=1`, and keep that in /etc/sysctl.d (on Talos, in
      machine.sysctls).
    sources: [NVIDIA/libnvidia-container#176, bottlerocket-os/bottlerocket#2504]

  - name: device-rules-denied
    messages: ["failed to add device rules...operation not permitted", "failed to add device rules...permission denied"]
    cause: >-
      libnvidia-container may not change the container's device cgroup. That is so when the node is itself a container,
      or runs rootless.
    fix: >-
      On such a node, run `nvidia-ctk config --in-place --set nvidia-container-cli.no-cgroups`, and set
      PASS_DEVICE_SPECS=true on the device plugin.
    sources: [NVIDIA/nvidia-container-toolkit#678, NVIDIA/nvidia-docker#1688]

  - name: cgroup-v2
    messages: [cgroup subsystem devices not found]
    cause: This libnvidia-container is too old for cgroup v2.
    fix: Upgrade the toolkit to 1.8 or later, with the Helm value toolkit.version or the host's packages.
    sources: [NVIDIA/k8s-device-plugin#324]

  - name: ldconfig
    messages: ["nvidia-container-cli...ldcache error"]
    cause: libnvidia-container could not run ldconfig for the container.
    fix: >-
      In the config.toml of nvidia-container-runtime on {node}, set `ldconfig` to @ and the path of the real program:
      @/sbin/ldconfig.real on Ubuntu, and @/sbin/ldconfig elsewhere. If it is right, upgrade the toolkit, or write a
      CDI spec with `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml` and set `mode` to cdi in config.toml.
    sources: [NVIDIA/k8s-device-plugin#1400, NVIDIA/nvidia-container-toolkit#147, NVIDIA/libnvidia-container#177]

  - name: driver-files-injected-twice
    messages: ["mount error: file creation failed: ...file exists"]
    cause: The container has the driver's files already. Either the image contains them, or two hooks add them.
    fix: >-
      Use one toolkit on {node}, the host's or the operator's (Helm value toolkit.enabled), and build images without the
      driver's files. If this began with a new node image, go back to the one before, or upgrade its
      libnvidia-container.
    sources: [NVIDIA/nvidia-docker#825, awslabs/amazon-eks-ami#2165]

  - name: device-file-missing
    messages: ["adding custom device .../dev/nvidia...no such file"]
    cause: The runtime is to give the container one of NVIDIA's device files, and the host lacks that file.
    fix: >-
      Run `nvidia-smi` and `nvidia-modprobe -u -c 0` as root on {node}, which make the files. Have that done at every
      boot, before the kubelet starts.
    sources: [k8sp/sextant#397]

  - name: gpu-unknown-to-runtime
    messages: ["device error: ...unknown device"]
    unless: [no-gpu-has-]
    cause: The container was given a GPU or MIG instance that the driver no longer has.
    fix: >-
      Compare the ID with `nvidia-smi -L` on {node}. After a MIG change, restart the device plugin and then delete the
      pod {pod}.
    restart: device-plugin
    sources: [NVIDIA/libnvidia-container:src/cli/configure.c]

  - name: driver-too-old-for-image
    messages: ["unsatisfied condition: cuda>={cuda}"]
    cause: The image needs CUDA {cuda}, and driver {driver} is too old for that.
    fix: Upgrade the driver, or use an older tag of {image}.
    sources: [NVIDIA/libnvidia-container:src/cli/configure.c]

  - name: driver-libraries-missing
    messages: ["load library failed: libnvidia-ml.so", "initialization error: change root failed"]
    cause: >-
      The toolkit does not find the driver's libraries. The driver is not there yet, or the toolkit looks for it in the
      wrong place.
    fix: >-
      In the config.toml of nvidia-container-runtime on {node}, `root` must be {driver_root}. If the host has a toolkit
      of its own beside the operator's driver, remove that toolkit.
    sources: [NVIDIA/gpu-operator#511, NVIDIA/gpu-operator#625]

  - name: driver-too-slow
    messages: ["driver rpc error: timed out", "driver error: timed out"]
    cause: The driver took too long to answer the toolkit.
    fix: >-
      Look for Xid errors in `dmesg` on {node}. If there are none, run nvidia-persistenced there, so that the GPUs stay
      initialized.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/troubleshooting.rst, NVIDIA/nvidia-container-toolkit#237]

  - name: hook-fails-under-crun
    messages: ["error executing hook `...nvidia...` (exit code"]
    general: true
    cause: NVIDIA's hook fails as the container is created, and crun does not pass on the hook's message.
    fix: >-
      On OpenShift 4.18.22 or 4.18.23, upgrade to 4.18.24 or later, since the hook fails with their crun 1.23. Elsewhere
      look at `crun --version` and the container runtime's journal on {node}, and upgrade crun or use runc.
    sources: [NVIDIA/gpu-operator#1598, NVIDIA/cloud-native-docs:openshift/steps-overview.rst]

  - name: toolkit-cannot-use-driver
    messages: ["nvidia-container-cli...initialization error", "nvidia-container-cli...detection error"]
    general: true
    cause: The toolkit could not get an answer from the driver.
    fix: >-
      Run `nvidia-container-cli -k -d /dev/tty info` on {node} to see the step that fails. If the driver pod itself
      fails so, make runc the default runtime in {runtime_config}, because the nvidia runtime cannot work before the
      driver does.
    sources: [NVIDIA/gpu-operator#130, NVIDIA/nvidia-container-toolkit#416]
