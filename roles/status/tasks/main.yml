---
- name: Ask the cluster
  block:
    - name: Show who is doing what to which node # noqa: run-once[task]
      gpufleet.ops._fleet:
      run_once: true
      register: __status
  always:
    - name: Hand a refusal to AWX # noqa: run-once[task]
      ansible.builtin.set_stats:
        data:
          gpufleet_report: "{{ lookup('ansible.builtin.file', __status.report_file) | from_json }}"
        aggregate: false
      when: __status.report_file is defined
      run_once: true

- name: Hand the status to AWX # noqa: run-once[task]
  ansible.builtin.set_stats:
    data:
      gpufleet_status: "{{ __status.status }}"
    aggregate: false
  run_once: true
