---
image: nfd/node-feature-discovery:v0.18.3
postDeleteCleanup: true
