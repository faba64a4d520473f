---
- name: Ask the cluster
  block:
    - name: Hold all runs between nodes # noqa: run-once[task]
      gpufleet.ops._fleet:
        paused: true
      run_once: true
      register: __pause
  always:
    - name: Hand a refusal to AWX # noqa: run-once[task]
      ansible.builtin.set_stats:
        data:
          gpufleet_report: "{{ lookup('ansible.builtin.file', __pause.report_file) | from_json }}"
        aggregate: false
      when: __pause.report_file is defined
      run_once: true
