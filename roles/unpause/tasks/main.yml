---
- name: Ask the cluster
  block:
    - name: Let runs go on # noqa: run-once[task]
      gpufleet.ops._fleet:
        paused: false
      run_once: true
      register: __unpause
  always:
    - name: Hand a refusal to AWX # noqa: run-once[task]
      ansible.builtin.set_stats:
        data:
          gpufleet_report: "{{ lookup('ansible.builtin.file', __unpause.report_file) | from_json }}"
        aggregate: false
      when: __unpause.report_file is defined
      run_once: true
