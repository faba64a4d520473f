---
# Makes a job template for each job, and a plan, approve, run workflow for each job that changes nodes.
# It needs the collection awx.awx, and CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN. See docs/awx.md.
- name: Set up gpufleet.ops in AWX
  hosts: localhost
  gather_facts: false
  vars_files:
    - surveys.yml
  vars:
    awx_scm_url: "{{ undef(hint='Set awx_scm_url to the Git URL of your copy of this repository.') }}"
    awx_image: "{{ undef(hint='Set awx_image to the image built from execution-environment.yml.') }}"
    # Names of credentials that exist: one for Kubernetes, and any for AWS, Google, SSH or BMCs.
    awx_credentials: [gpufleet]
    awx_cleanup_credentials: "{{ awx_credentials }}"
    awx_organization: Default
    # Starts every name. Use one for each cluster.
    awx_name: gpufleet
    awx_approval_timeout: 3600
    # Names of teams that exist.
    awx_launchers: []
    awx_approvers: []
    awx_jobs: "{{ awx_surveys | list }}"
    # The variables that your task files for maintain read. examples/tasks/host_driver.yml reads this one.
    awx_task_variables: [driver_package]

    __changing_jobs: >-
      {{ awx_surveys | dict2items | selectattr('value.needs_approval') | map(attribute='key')
         | select('in', __jobs) | list }}
    __template: "{{ awx_name }} {{ item }}"
    __workflow: "{{ awx_name }} {{ item }} with approval"
    __task_questions: >-
      {%- set questions = [] -%}
      {%- for name in __task_variables if item == 'maintain' -%}
      {%- set _ = questions.append({'variable': name, 'question_name': name, 'type': 'text', 'required': false,
                                    'question_description': 'For the task file.'}) -%}
      {%- endfor -%}
      {{ questions }}
    __survey:
      name: "{{ item }}"
      description: "{{ awx_surveys[item].description }}"
      spec: "{{ awx_surveys[item].questions | map('extract', awx_questions) | list + __task_questions }}"
  tasks:
    - name: Read the lists, which a command line gives as text with commas
      ansible.builtin.set_fact:
        "__{{ item }}": "{{ __given.split(',') | map('trim') | select | list if __given is string else __given }}"
      vars:
        __given: "{{ lookup('ansible.builtin.vars', 'awx_' ~ item) }}"
      loop: [credentials, cleanup_credentials, launchers, approvers, jobs, task_variables]

    - name: Look up the Kubernetes credentials
      ansible.builtin.set_fact:
        __cluster_credentials: >-
          {{ query('awx.awx.controller_api', 'credentials', return_all=true,
                   query_params={'credential_type__kind': 'kubernetes'})
             | map(attribute='name') | select('in', __credentials) | list }}

    - name: Check the settings before anything is changed
      ansible.builtin.assert:
        that: not item.wrong
        fail_msg: "{{ item.message }}"
        quiet: true
      loop:
        - wrong: "{{ not __cluster_credentials }}"
          message: >-
            AWX has no Kubernetes credential named {{ __credentials | join(' or ') }}.
            Add one as docs/awx.md says, or put its name in awx_credentials.
        - wrong: "{{ __jobs | difference(awx_surveys | list) | length > 0 }}"
          message: awx_jobs is {{ __jobs | join(', ') }}. Choose from {{ awx_surveys | join(', ') }}.
      loop_control:
        label: settings

    - name: Add the credential type for BMCs
      awx.awx.credential_type:
        name: gpufleet BMC
        description: The login for Redfish and IPMI
        kind: cloud
        inputs:
          fields:
            - { id: username, label: Username, type: string }
            - { id: password, label: Password, type: string, secret: true }
          required: [username, password]
        injectors:
          env:
            GPUFLEET_BMC_USERNAME: !unsafe "{{ username }}"
            GPUFLEET_BMC_PASSWORD: !unsafe "{{ password }}"

    - name: Add the execution environment
      awx.awx.execution_environment:
        name: "{{ awx_name }}"
        organization: "{{ awx_organization }}"
        image: "{{ awx_image }}"
        credential: "{{ awx_registry_credential | default(omit) }}"

    - name: Add the project
      awx.awx.project:
        name: "{{ awx_name }}"
        organization: "{{ awx_organization }}"
        scm_type: git
        scm_url: "{{ awx_scm_url }}"
        scm_branch: "{{ awx_scm_branch | default(omit) }}"
        credential: "{{ awx_scm_credential | default(omit) }}"
        scm_update_on_launch: true
        # AWX refuses a template for a playbook that its last sync did not find.
        update_project: true
        wait: true

    - name: Add the inventory
      awx.awx.inventory:
        name: "{{ awx_name }}"
        organization: "{{ awx_organization }}"
        description: The GPU nodes
      register: __inventory

    - name: Look up what the inventory holds
      ansible.builtin.set_fact:
        __held: "{{ lookup('awx.awx.controller_api', 'inventories/' ~ __inventory.id) }}"
        __sources: >-
          {{ query('awx.awx.controller_api', 'inventory_sources',
                   query_params={'inventory': __inventory.id, 'source_path': 'awx-inventory.yml'}) }}
      when: __inventory.id is defined

    # A limit can only name hosts that the inventory has. An inventory that someone has filled in another way is left
    # alone, since jobs keep to its hosts and this source would widen them to every GPU node.
    - name: Fill the inventory from the cluster
      awx.awx.inventory_source:
        name: "{{ __sources[0].name | default(awx_name) }}"
        inventory: "{{ awx_name }}"
        organization: "{{ awx_organization }}"
        source: scm
        source_project: "{{ awx_name }}"
        source_path: awx-inventory.yml
        credential: "{{ __cluster_credentials[0] }}"
        execution_environment: "{{ awx_name }}"
        update_on_launch: true
        overwrite: true
        # That would erase what people set on a host, such as gpufleet_bmc.
        overwrite_vars: false
      when: __held is defined and (__sources | length > 0 or __held.total_hosts + __held.total_inventory_sources == 0)

    - name: Add the job templates
      awx.awx.job_template:
        name: "{{ __template }}"
        description: "{{ awx_surveys[item].description }}"
        organization: "{{ awx_organization }}"
        project: "{{ awx_name }}"
        playbook: playbooks/{{ item }}.yml
        inventory: "{{ awx_name }}"
        execution_environment: "{{ awx_name }}"
        credentials: "{{ __cleanup_credentials if item == 'cleanup' else __credentials }}"
        job_type: run
        # Without these two, AWX drops what was asked for: it would run a check for real, and on every host.
        ask_job_type_on_launch: true
        ask_limit_on_launch: "{{ awx_surveys[item].takes_limit }}"
        ask_variables_on_launch: false
        # The budget is kept in the cluster, so it holds across jobs.
        allow_simultaneous: true
        # AWX refuses a survey with no questions.
        survey_enabled: "{{ __survey.spec | length > 0 }}"
        survey_spec: "{{ __survey if __survey.spec else omit }}"
      loop: "{{ __jobs }}"

    - name: Add the workflows
      awx.awx.workflow_job_template:
        name: "{{ __workflow }}"
        description: "{{ awx_surveys[item].description }}"
        organization: "{{ awx_organization }}"
        # With this, the step that runs refuses to act without a plan, even while the workflow is only half made.
        extra_vars:
          gpufleet_require_plan: true
        ask_limit_on_launch: true
        ask_variables_on_launch: false
        allow_simultaneous: true
        survey_enabled: true
        survey_spec: "{{ __survey }}"
      loop: "{{ __changing_jobs }}"

    # The last step comes first, since each names the one after it.
    - name: Add the step that runs
      awx.awx.workflow_job_template_node:
        identifier: run
        workflow_job_template: "{{ __workflow }}"
        organization: "{{ awx_organization }}"
        unified_job_template: "{{ __template }}"
        lookup_organization: "{{ awx_organization }}"
      loop: "{{ __changing_jobs }}"

    - name: Add the step that waits for approval
      awx.awx.workflow_job_template_node:
        identifier: approve
        workflow_job_template: "{{ __workflow }}"
        organization: "{{ awx_organization }}"
        approval_node:
          name: Approve {{ __template }}
          description: Read the output of the step named plan first.
          timeout: "{{ awx_approval_timeout }}"
      loop: "{{ __changing_jobs }}"

    # This is a task of its own. Given approval_node too, the module sends the link to a URL that AWX does not have.
    - name: Link the approval to the step that runs
      awx.awx.workflow_job_template_node:
        identifier: approve
        workflow_job_template: "{{ __workflow }}"
        organization: "{{ awx_organization }}"
        success_nodes: [run]
      loop: "{{ __changing_jobs }}"

    - name: Add the step that plans
      awx.awx.workflow_job_template_node:
        identifier: plan
        workflow_job_template: "{{ __workflow }}"
        organization: "{{ awx_organization }}"
        unified_job_template: "{{ __template }}"
        lookup_organization: "{{ awx_organization }}"
        job_type: check
        success_nodes: [approve]
      loop: "{{ __changing_jobs }}"

    # A role on a workflow gives no right to read its jobs, so the plan needs Read on the job template.
    - name: Give the teams their roles
      awx.awx.role:
        teams: "{{ item.teams }}"
        role: "{{ item.role }}"
        job_templates: "{{ [awx_name] | product(item.templates | default([])) | map('join', ' ') | list }}"
        workflows: "{{ [awx_name] | product(item.workflows | default([]), ['with approval']) | map('join', ' ') | list }}"
        lookup_organization: "{{ awx_organization }}"
      loop:
        - role: read
          teams: "{{ __launchers + __approvers }}"
          templates: "{{ __jobs }}"
        - role: execute
          teams: "{{ __launchers }}"
          templates: "{{ __jobs | difference(__changing_jobs) }}"
          workflows: "{{ __changing_jobs }}"
        - role: approval
          teams: "{{ __approvers }}"
          workflows: "{{ __changing_jobs }}"
      loop_control:
        label: "{{ item.role }}"
      when: item.teams | length > 0
