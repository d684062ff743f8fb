version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        # The layers, lowest first. Each imports only those that it lists.
        values:
          list-mode: lax
          files: ['**/pkg/apis/**', '**/internal/rules/zones/*', '**/internal/rules/resources/*', '**/internal/rules/problem/*', '**/internal/metrics/*', '**/internal/version/*', '!$test']
          deny:
            - &upwards {pkg: zonewise.dev/zonewise, desc: imports run one way; see docs/architecture.md}
            - &framework {pkg: k8s.io/kubernetes, desc: only the plugins and their wiring know the scheduler framework}
            - &framework-types {pkg: k8s.io/kube-scheduler, desc: only the plugins and their wiring know the scheduler framework}
        cluster:
          list-mode: lax
          files: ['**/internal/cluster/*', '**/internal/install/**', '!$test']
          allow:
            - zonewise.dev/zonewise/manifests/presets
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/rules/zones
          deny:
            - *upwards
            - *framework
            - *framework-types
        rules:
          list-mode: lax
          files: ['**/internal/rules/**', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/rules/zones
            - zonewise.dev/zonewise/internal/rules/resources
            - zonewise.dev/zonewise/internal/rules/problem
            - zonewise.dev/zonewise/internal/rules/volumes
            - zonewise.dev/zonewise/internal/rules/limits
            - zonewise.dev/zonewise/internal/rules/replicas
          deny:
            - *upwards
            - *framework
            - *framework-types
        simulator:
          list-mode: lax
          files: ['**/internal/simulator/**', '**/internal/shared/*', '**/internal/pending/*', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/rules
            - zonewise.dev/zonewise/internal/simulator
          deny:
            - *upwards
            - *framework
            - *framework-types
        controllers:
          list-mode: lax
          files: ['**/internal/controllers/**', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/rules
            - zonewise.dev/zonewise/internal/simulator
            - zonewise.dev/zonewise/internal/shared
            - zonewise.dev/zonewise/internal/pending
            - zonewise.dev/zonewise/internal/metrics
            - zonewise.dev/zonewise/internal/version
            - zonewise.dev/zonewise/internal/install
            - zonewise.dev/zonewise/internal/controllers
          deny:
            - *upwards
            - *framework
            - *framework-types
        shortlist:
          list-mode: lax
          files: ['**/internal/shortlist/*', '!$test']
          deny:
            - *upwards
        plugins:
          list-mode: lax
          files: ['**/pkg/plugins/*/**', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/rules
            - zonewise.dev/zonewise/internal/simulator
            - zonewise.dev/zonewise/internal/shared
            - zonewise.dev/zonewise/internal/metrics
            - zonewise.dev/zonewise/internal/shortlist
            - zonewise.dev/zonewise/pkg/plugins/internal
          deny:
            - *upwards
        upstream:
          list-mode: lax
          files: ['**/internal/upstream/**', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/rules
            - zonewise.dev/zonewise/internal/pending
            - zonewise.dev/zonewise/internal/shortlist
            - zonewise.dev/zonewise/internal/install
            - zonewise.dev/zonewise/internal/upstream
          deny:
            - *upwards
        # The kubectl plugin runs the planner, and links neither the scheduler nor a cloud's SDK.
        cli:
          list-mode: lax
          files: ['**/internal/cli/**', '**/internal/controllers/discovery/draft/*', '**/internal/controllers/discovery/pools/*', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/rules
            - zonewise.dev/zonewise/internal/simulator
            - zonewise.dev/zonewise/internal/install
            - zonewise.dev/zonewise/internal/version
            - zonewise.dev/zonewise/internal/cli
            - zonewise.dev/zonewise/internal/controllers/scaleup/plan
            - zonewise.dev/zonewise/internal/controllers/scaleup/groupstatus
            - zonewise.dev/zonewise/internal/controllers/scaleup/placeholder
            - zonewise.dev/zonewise/manifests
            - zonewise.dev/zonewise/internal/controllers/discovery/draft
            - zonewise.dev/zonewise/internal/controllers/discovery/pools
          deny:
            - *upwards
            - *framework
            - *framework-types
            - {pkg: github.com/aws, desc: the kubectl plugin has no cloud's SDK}
        # The plugins wrap and embed nothing of the scheduler, but for stock PodTopologySpread.
        kube-scheduler-internals:
          files: ['**/internal/**', '**/pkg/**', '!**/internal/upstream/**', '!$test']
          deny:
            - {pkg: k8s.io/kubernetes/pkg/scheduler/backend, desc: put it in internal/upstream and list it in seams_test.go}
            - {pkg: k8s.io/kubernetes/pkg/scheduler/util, desc: put it in internal/upstream and list it in seams_test.go}
            - {pkg: k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding, desc: put it in internal/upstream and list it in seams_test.go}
        separate-controllers:
          files: ['**/internal/controllers/scaleup/**', '**/internal/controllers/scaledown/*', '**/internal/controllers/podstatus/*', '!$test']
          deny:
            - {pkg: zonewise.dev/zonewise/internal/controllers/discovery, desc: discovery only writes NodeGroups}
            - {pkg: zonewise.dev/zonewise/internal/controllers/scaledown, desc: pkg/scheduler connects the controllers}
        no-io:
          list-mode: strict
          files: ['**/scaleup/plan/*', '**/scaleup/groupstatus/*', '**/scaleup/method/*', '!$test']
          allow:
            - $gostd
            - github.com/go-logr/logr
            - k8s.io/api/
            - k8s.io/apimachinery/
            - k8s.io/component-helpers/
            - k8s.io/utils/
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/rules
            - zonewise.dev/zonewise/internal/simulator
            - zonewise.dev/zonewise/internal/metrics
            - zonewise.dev/zonewise/internal/controllers/scaleup/method
            - zonewise.dev/zonewise/internal/controllers/scaleup/times
            - zonewise.dev/zonewise/internal/controllers/scaleup/plan
        scheduler:
          files: ['**/internal/**', '**/pkg/**', '**/cmd/scheduler/*', '!**/internal/cli/**', '!$test']
          deny:
            - {pkg: zonewise.dev/zonewise/internal/cli, desc: the kubectl plugin imports the scheduler's rules and not the reverse}
        product:
          files: ['**/internal/**', '**/pkg/**', '**/cmd/scheduler/*', '**/cmd/kubectl-zonewise/*', '!$test']
          deny:
            - {pkg: zonewise.dev/zonewise/test, desc: the product imports no test code}
        soak-checker:
          list-mode: lax
          files: ['**/test/soak/check/**', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/test/soak
          deny:
            - *upwards
            - *framework
            - *framework-types
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - zonewise.dev/zonewise

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
