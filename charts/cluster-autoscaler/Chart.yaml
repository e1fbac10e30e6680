apiVersion: v2
name: cluster-autoscaler
description: Tideline, a Kubernetes autoscaler for Azure
type: application
# `make dist` replaces both: a package names the image that was released with it.
version: 0.0.0-dev
appVersion: dev
keywords: [autoscaling, azure, aks]
