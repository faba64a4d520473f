---
# Runs repair on the node of each firing alert that has the label gpufleet=repair. See docs/monitoring.md.
- name: Repair GPU nodes on alerts
  hosts: all
  # Each repair waits for its own slot in gpufleet_max_unavailable, and not for the alerts before it.
  execution_strategy: parallel
  sources:
    - eda.builtin.webhook:
        host: "{{ listen | default('127.0.0.1') }}"
        port: "{{ port | default(5000) }}"
        token: "{{ token }}"
      filters:
        - eda.builtin.event_splitter:
            splitter_key: payload.alerts
  rules:
    # One rule for each label that may name the node. To the playbook, a blank or `all` would be every GPU node.
    - name: Repair the node in the label node
      condition: >-
        event.status == "firing" and event.labels.gpufleet == "repair"
        and event.labels.node != "all" and event.labels.node is regex("^[a-z0-9][a-z0-9.-]*$")
      # dcgm-exporter sends an alert for each of a node's GPUs.
      throttle:
        once_within: 10 minutes
        group_by_attributes: [event.labels.node]
      action:
        run_playbook:
          name: gpufleet.ops.repair
          extra_vars:
            <<: &settings
              gpufleet_confirm: "{{ cluster }}"
              gpufleet_report_dir: "{{ report_dir }}"
              gpufleet_reason: An alert fired.
              # A node that failed would keep its slot, and no other repair could start.
              gpufleet_on_failure: quarantine
            gpufleet_nodes: "{{ event.labels.node }}"
    - name: Repair the node in the label hostname
      condition: >-
        event.status == "firing" and event.labels.gpufleet == "repair"
        and event.labels.hostname != "all" and event.labels.hostname is regex("^[a-z0-9][a-z0-9.-]*$")
      throttle:
        once_within: 10 minutes
        group_by_attributes: [event.labels.hostname]
      action:
        run_playbook:
          name: gpufleet.ops.repair
          extra_vars:
            <<: *settings
            gpufleet_nodes: "{{ event.labels.hostname }}"
    - name: Repair the node in the label Hostname
      condition: >-
        event.status == "firing" and event.labels.gpufleet == "repair"
        and event.labels.Hostname != "all" and event.labels.Hostname is regex("^[a-z0-9][a-z0-9.-]*$")
      throttle:
        once_within: 10 minutes
        group_by_attributes: [event.labels.Hostname]
      action:
        run_playbook:
          name: gpufleet.ops.repair
          extra_vars:
            <<: *settings
            gpufleet_nodes: "{{ event.labels.Hostname }}"
