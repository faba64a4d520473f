---
# Every GPU node of the current kubeconfig context. See: ansible-doc -t inventory gpufleet.ops.gpu_nodes
plugin: gpufleet.ops.gpu_nodes
on_error: defer
