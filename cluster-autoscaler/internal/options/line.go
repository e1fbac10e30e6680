package options

// KubernetesMinor is the release line of this build. Each older line patches it.
const KubernetesMinor = 37
