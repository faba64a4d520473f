---
# Sends the alerts that repair can act on to the rulebook gpufleet.ops.repair. See docs/monitoring.md.
# In your own configuration, put the first route before your routes and the second after them, with your default
# receiver in place of people. Add the receiver gpufleet-repair, and set the rulebook's address and token.
route:
  receiver: people
  routes:
    - receiver: gpufleet-repair
      matchers: [gpufleet="repair"]
      # One notification for each node, whichever label names it.
      group_by: [node, hostname, Hostname]
      group_wait: 30s
      # A repair that was blocked, or found no free slot, is tried again this often.
      repeat_interval: 30m
      # People get these alerts too, through the routes below.
      continue: true
    # An alert that has matched a route no longer goes to the default receiver, so without this nobody might be told.
    - receiver: people
receivers:
  - name: people
  - name: gpufleet-repair
    webhook_configs:
      - url: http://gpufleet-rulebook.monitoring:5000/alerts
        send_resolved: false
        http_config:
          authorization:
            credentials_file: /etc/alertmanager/secrets/gpufleet-token
