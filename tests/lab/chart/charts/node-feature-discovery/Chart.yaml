---
apiVersion: v2
name: node-feature-discovery
description: A stand-in with the object names of Node Feature Discovery's chart. It also installs by itself.
version: 0.18.3
appVersion: v0.18.3
