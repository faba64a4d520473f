---
# One task takes a node through all its steps, so `throttle` makes a sliding window.
# Interrupted nodes hold slots of the budget, and go first.
- name: Resume interrupted nodes
  gpufleet.ops._job:
    phase: resume
    run: "{{ __job_survey.run }}"
    steps: "{{ job_steps }}"
  throttle: "{{ __job_survey.width }}"

- name: Roll through the nodes
  gpufleet.ops._job:
    phase: roll
    run: "{{ __job_survey.run }}"
    steps: "{{ job_steps }}"
  throttle: "{{ __job_survey.width }}"
