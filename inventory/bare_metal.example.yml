# Copy this file out of inventory/, fill it in, and pass it with -i. docs/bare-metal.md explains every setting.
#
#   ansible-playbook -i hosts.yml playbooks/bare_metal.yml \
#     -e gpufleet_operation=drain_reboot -e gpufleet_nodes=gpu-01
#
# A host's name is its Kubernetes Node's name. Where they differ, set gpufleet_node_name.
gpu_nodes:
  hosts:
    # SSH only: rebooted from inside, so a node that no longer answers needs a person.
    gpu-01:
      ansible_host: gpu-01.example.invalid
      ansible_user: ops
      ansible_become: true

    # SSH and Redfish, with the password in Ansible Vault.
    gpu-02:
      ansible_host: gpu-02.example.invalid
      ansible_user: ops
      ansible_become: true
      gpufleet_bmc:
        address: gpu-02-bmc.example.invalid
        username: gpufleet
        password: "{{ vault_bmc_password }}"
        # For a BMC whose certificate the controller does not already trust:
        # ca_cert: /etc/pki/bmc-ca.pem

    # IPMI, with the login in GPUFLEET_BMC_USERNAME and GPUFLEET_BMC_PASSWORD.
    # Without SSH settings, the node is reached through a helper pod.
    rack7-u12:
      gpufleet_node_name: gpu-03
      gpufleet_bmc:
        protocol: ipmi
        address: gpu-03-bmc.example.invalid
