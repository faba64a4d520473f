---
- name: Cordon and drain
  hosts: all
  gather_facts: false
  tasks:
    - name: Cordon and drain
      kubernetes.core.k8s_drain:
        name: "{{ inventory_hostname }}"
        delete_options:
          ignore_daemonsets: true
          wait_timeout: 300
          wait_sleep: 1
