version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, nolintlint, revive, unconvert]
  # `make vet` runs it, from Go's own cache.
  disable: [govet]
  settings:
    # The direction of imports. docs/architecture.md gives the reasons. Tests may import anything.
    depguard:
      rules:
        one-package-embeds-the-scheduler:
          files: ["!$test", "!**/internal/decide/fit/*", "!**/test/controlplane/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: "only decide/fit may, so that a release line patches one package"}
        deciding-does-no-io:
          files: ["!$test", "**/internal/decide/**"]
          list-mode: lax
          allow:
            - tideline.internal/cluster-autoscaler/internal/api/
            - tideline.internal/cluster-autoscaler/internal/cloud$
            - tideline.internal/cluster-autoscaler/internal/decide/
            - tideline.internal/cluster-autoscaler/internal/observe/cluster$
          deny:
            - {pkg: tideline.internal, desc: "deciding takes plain values, and returns a plan"}
            - {pkg: io, desc: &no-io deciding does no I/O}
            - {pkg: net, desc: *no-io}
            - {pkg: os, desc: *no-io}
            - {pkg: syscall, desc: *no-io}
            - {pkg: github.com/prometheus, desc: *no-io}
            - {pkg: google.golang.org/grpc, desc: *no-io}
        deciding-has-no-client:
          files: ["!$test", "**/internal/decide/**", "!**/internal/decide/fit/*"]
          deny:
            - {pkg: k8s.io/client-go, desc: only the scheduler's plugins in decide/fit need it}
            - {pkg: k8s.io/klog, desc: "put a notice in the journal, and report logs it"}
        shared-types-import-only-each-other:
          files: ["!$test", "**/internal/api/**", "**/internal/cloud/*", "**/internal/observe/cluster/*"]
          list-mode: lax
          allow:
            - tideline.internal/cluster-autoscaler/internal/api/
            - tideline.internal/cluster-autoscaler/internal/cloud$
            - tideline.internal/cluster-autoscaler/internal/observe/cluster$
          deny:
            - {pkg: tideline.internal, desc: every step of the loop imports these packages}
        only-the-loop-and-the-commands-decide:
          files: ["!$test", "**/internal/**", "!**/internal/decide/**", "!**/internal/loop/*", "!**/internal/command/**", "!**/internal/report/debugsnapshot/*", "!**/test/scene/**"]
          deny:
            - {pkg: tideline.internal/cluster-autoscaler/internal/decide, desc: read the plan from api/plan}
        only-the-loop-acts:
          files: ["!$test", "**/internal/**", "!**/internal/actuate/**", "!**/internal/loop/*", "!**/internal/command/run/*"]
          deny:
            - {pkg: tideline.internal/cluster-autoscaler/internal/actuate, desc: all writes start in the loop}
        observing-and-the-cloud-do-not-report:
          files: ["!$test", "**/internal/observe/**", "**/internal/cloud/**"]
          deny:
            - {pkg: tideline.internal/cluster-autoscaler/internal/report, desc: return what there is to report}
        the-autoscaler-holds-no-terminal-ui:
          files: ["!$test", "**/internal/**", "**/cmd/cluster-autoscaler/*", "!**/internal/plugin/**"]
          deny:
            - {pkg: tideline.internal/cluster-autoscaler/internal/plugin, desc: &plugin-only only the plugin and the demo need it}
            - {pkg: charm.land, desc: *plugin-only}
            - {pkg: github.com/charmbracelet, desc: *plugin-only}
        the-azure-sdk-stays-in-the-provider:
          files: ["!$test", "**/internal/**", "!**/internal/cloud/azure/**"]
          deny:
            - {pkg: github.com/Azure, desc: use the values of package cloud}
        only-the-commands-name-the-provider:
          files: ["!$test", "**/internal/**", "!**/internal/cloud/azure/**", "!**/internal/command/**"]
          deny:
            - {pkg: tideline.internal/cluster-autoscaler/internal/cloud/azure, desc: use cloud.Provider}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The scenes read as sentences without a prefix on every word.
      - path: _test\.go
        text: dot.imports
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
