---
# Diagnoses all GPU nodes every 15 minutes, and hands the metrics to a Pushgateway. See docs/monitoring.md.
# It needs rbac.yml, and an image with the collection: set both images and the Pushgateway's address.
apiVersion: batch/v1
kind: CronJob
metadata: { name: gpufleet-diagnose, namespace: gpufleet }
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 840
      template:
        spec:
          serviceAccountName: gpufleet
          automountServiceAccountToken: true
          restartPolicy: Never
          securityContext: { runAsNonRoot: true, runAsUser: 1000 }
          initContainers:
            - name: diagnose
              image: REGISTRY/gpufleet:0.2.0
              # The push only starts if this container succeeds, so a failure is passed on in files.
              # The first lines stand if the diagnosis crashes or hangs before it has written its own.
              command:
                - sh
                - -c
                - |
                  printf '# TYPE %s gauge\n%s %s\n' \
                    gpufleet_diagnose_success gpufleet_diagnose_success 0 \
                    gpufleet_diagnose_timestamp_seconds gpufleet_diagnose_timestamp_seconds "$(date +%s)" \
                    > /work/gpufleet.prom
                  timeout --kill-after 10 720 ansible-playbook gpufleet.ops.diagnose \
                    -e gpufleet_metrics_file=/work/gpufleet.prom -e gpufleet_report_dir=/work/reports \
                    || touch /work/failed
              env:
                - { name: K8S_AUTH_IN_CLUSTER, value: "true" }
                - { name: HOME, value: /work }
                - { name: USER, value: gpufleet }
              volumeMounts: [{ name: work, mountPath: /work }]
          containers:
            - name: push
              image: REGISTRY/curl:8
              # PUT replaces all of the group's metrics, so a finding that is gone stops firing.
              command:
                - sh
                - -c
                - >-
                  curl --silent --show-error --fail-with-body --upload-file /work/gpufleet.prom
                  http://pushgateway.monitoring:9091/metrics/job/gpufleet
                  && test ! -e /work/failed
              volumeMounts: [{ name: work, mountPath: /work }]
          volumes: [{ name: work, emptyDir: {} }]
