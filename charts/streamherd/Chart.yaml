apiVersion: v2
name: streamherd
description: A Kubernetes operator for Redis Streams consumer groups that never strands an entry
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
keywords: [redis, streams, operator, autoscaling]
