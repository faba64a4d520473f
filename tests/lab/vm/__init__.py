"""The kernel tier: a QEMU guest with a real kernel, systemd, containerd and kubelet, as a node of the lab.

build/   what the guest is made of      image   builds it, and keeps it in .tools/
guest    the running machine            lab     a Lab that has the guest as its GPU node
"""
