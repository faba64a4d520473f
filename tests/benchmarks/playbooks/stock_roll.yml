---
# As fast as stock parts allow. It polls with kubectl, since each k8s_info call costs seconds of CPU.
# It asks less than drain_reboot: no plan, no second look before the reboot, no wait for the GPU labels.
- name: Drain and reboot
  hosts: gpu_nodes
  gather_facts: false
  serial: "{{ width }}"
  max_fail_percentage: 0
  vars:
    get_node: kubectl get node {{ inventory_hostname }} -o json
    before: "{{ node_before.stdout | from_json }}"
    after: "{{ node_after.stdout | from_json }}"
  tasks:
    - name: Read the boot ID
      ansible.builtin.command: "{{ get_node }}"
      register: node_before
      changed_when: false

    - name: Cordon and drain
      kubernetes.core.k8s_drain:
        name: "{{ inventory_hostname }}"
        delete_options:
          ignore_daemonsets: true
          delete_emptydir_data: true
          wait_timeout: 300
          wait_sleep: 1

    - name: Reboot, as `aws ec2 reboot-instances` does
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - -c
          - import boto3, sys; boto3.client("ec2", sys.argv[1]).reboot_instances(InstanceIds=sys.argv[2:])
          - "{{ before.metadata.labels['topology.kubernetes.io/region'] }}"
          - "{{ before.spec.providerID | basename }}"
      changed_when: true

    - name: Wait for a new boot ID, Ready and the GPUs
      ansible.builtin.command: "{{ get_node }}"
      register: node_after
      changed_when: false
      until:
        - after.status.nodeInfo.bootID != before.status.nodeInfo.bootID
        - after.status.conditions | selectattr('type', '==', 'Ready') | map(attribute='status') | first == 'True'
        - after.status.allocatable['nvidia.com/gpu'] == before.status.allocatable['nvidia.com/gpu']
      retries: 300
      delay: 2

    - name: Uncordon
      ansible.builtin.command: kubectl uncordon {{ inventory_hostname }}
      changed_when: true
