---
operator:
  image: nvidia/gpu-operator:v26.3.3
  cleanupCRD: false
nfd: {enabled: true, nodefeaturerules: false}
gpuCluster: {deployCR: false}
driver:
  enabled: true
  useNvidiaDriverCRD: false
  upgradePolicy: {autoUpgrade: true}
mig: {strategy: single}
migManager:
  enabled: true
  config: {default: all-disabled, name: ""}
hostPaths: {rootFS: /, driverInstallDir: /run/nvidia/driver}
toolkit: {enabled: true, installDir: /usr/local/nvidia}
cdi: {enabled: true}
devicePlugin:
  enabled: true
  config: {create: false, name: ""}
gfd: {enabled: true}
dcgm: {enabled: false}
dcgmExporter: {enabled: true}
nodeStatusExporter: {enabled: false}
sandboxWorkloads: {enabled: false}
