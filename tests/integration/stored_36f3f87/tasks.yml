- name: Install the driver
  ansible.builtin.shell: echo {{ driver_package }} >> /etc/visits
- name: Ask for the reboot
  ansible.builtin.set_fact: {gpufleet_reboot_required: true}
