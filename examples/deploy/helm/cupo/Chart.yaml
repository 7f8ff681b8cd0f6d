apiVersion: v2
name: cupo
description: API keys and exact rate limits for Envoy, counted in memcached
version: 0.2.0
# The disruption budgets use unhealthyPodEvictionPolicy.
kubeVersion: ">=1.27.0-0"
