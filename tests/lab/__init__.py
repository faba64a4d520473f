"""A Kubernetes cluster with stand-in GPU nodes, for tests and the demo. See docs/lab.md."""
