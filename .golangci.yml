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
        api:
          list-mode: lax
          files: ['**/pkg/apis/**', '**/internal/zones/*', '**/internal/resources/*', '**/internal/lease/*', '**/internal/metrics/*', '**/internal/version/*', '!$test']
          deny:
            - &upwards {pkg: zonewise.dev/zonewise, desc: imports run one way; see docs/architecture.md}
            - &framework {pkg: k8s.io/kubernetes, desc: only the plugins and their wiring know the scheduler framework}
            - &framework-types {pkg: k8s.io/kube-scheduler, desc: only the plugins and their wiring know the scheduler framework}
        objects:
          list-mode: lax
          files: ['**/internal/cluster/*', '**/internal/access/*', '**/internal/presets/*', '!$test']
          allow:
            - zonewise.dev/zonewise/manifests/presets
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/zones
          deny:
            - *upwards
            - *framework
            - *framework-types
        rules:
          list-mode: lax
          files: ['**/internal/volumes/*', '**/internal/limits/*', '**/internal/groups/*', '**/internal/spread/*', '**/internal/affinity/*', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/zones
            - zonewise.dev/zonewise/internal/resources
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/volumes
            - zonewise.dev/zonewise/internal/limits
          deny:
            - *upwards
            - *framework
            - *framework-types
        demand:
          list-mode: lax
          files: ['**/internal/fit/*', '**/internal/demand/*', '**/internal/host/*', '**/internal/pending/*', '**/internal/report/*', '!$test']
          allow:
            - zonewise.dev/zonewise/internal/pending
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/zones
            - zonewise.dev/zonewise/internal/resources
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/volumes
            - zonewise.dev/zonewise/internal/limits
            - zonewise.dev/zonewise/internal/groups
            - zonewise.dev/zonewise/internal/spread
            - zonewise.dev/zonewise/internal/affinity
            - zonewise.dev/zonewise/internal/fit
            - zonewise.dev/zonewise/internal/demand
          deny:
            - *upwards
            - *framework
            - *framework-types
        plugins:
          list-mode: lax
          files: ['**/pkg/plugins/**', '!$test']
          allow:
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/zones
            - zonewise.dev/zonewise/internal/resources
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/volumes
            - zonewise.dev/zonewise/internal/limits
            - zonewise.dev/zonewise/internal/groups
            - zonewise.dev/zonewise/internal/spread
            - zonewise.dev/zonewise/internal/affinity
            - zonewise.dev/zonewise/internal/fit
            - zonewise.dev/zonewise/internal/host
            - zonewise.dev/zonewise/internal/hints
            - zonewise.dev/zonewise/internal/metrics
          deny:
            - *upwards
        above-the-rules:
          files: ['**/internal/scaleup/**', '**/internal/discovery/**', '**/internal/cli/**', '!$test']
          deny:
            - {pkg: zonewise.dev/zonewise/pkg/plugins, desc: call the rules that the plugins call}
            - {pkg: zonewise.dev/zonewise/internal/binder, desc: call the rules that the plugins call}
            - {pkg: zonewise.dev/zonewise/internal/hints, desc: call the rules that the plugins call}
            - {pkg: zonewise.dev/zonewise/internal/sieve, desc: call the rules that the plugins call}
            - {pkg: zonewise.dev/zonewise/internal/scheduler, desc: the wiring imports this and not the reverse}
            - *framework
            - *framework-types
        scale-up:
          files: ['**/internal/scaleup/**', '!$test']
          deny:
            - {pkg: zonewise.dev/zonewise/internal/discovery, desc: discovery only writes NodeGroups}
        no-io:
          list-mode: strict
          files: ['**/internal/scaleup/plan/*', '**/internal/scaleup/book/*', '**/internal/scaleup/method/*', '!$test']
          allow:
            - $gostd
            - github.com/go-logr/logr
            - k8s.io/api/
            - k8s.io/apimachinery/
            - k8s.io/component-helpers/
            - k8s.io/utils/
            - zonewise.dev/zonewise/pkg/apis
            - zonewise.dev/zonewise/internal/zones
            - zonewise.dev/zonewise/internal/resources
            - zonewise.dev/zonewise/internal/metrics
            - zonewise.dev/zonewise/internal/cluster
            - zonewise.dev/zonewise/internal/volumes
            - zonewise.dev/zonewise/internal/limits
            - zonewise.dev/zonewise/internal/groups
            - zonewise.dev/zonewise/internal/fit
            - zonewise.dev/zonewise/internal/demand
            - zonewise.dev/zonewise/internal/scaleup/method
            - zonewise.dev/zonewise/internal/scaleup/plan
        no-cloud:
          files: ['**/internal/cli/**', '**/internal/discovery/draft/*', '!$test']
          deny:
            - {pkg: github.com/aws, desc: the kubectl plugin has no cloud's SDK}
            - {pkg: zonewise.dev/zonewise/internal/scaleup/awslaunch, desc: the kubectl plugin has no cloud's SDK}
            - {pkg: zonewise.dev/zonewise/internal/scaleup$, desc: the kubectl plugin has no cloud's SDK}
            - {pkg: zonewise.dev/zonewise/internal/discovery$, desc: the kubectl plugin has no cloud's SDK}
        scheduler:
          files: ['**/internal/**', '**/pkg/**', '**/cmd/scheduler/*', '!**/internal/cli/**', '!$test']
          deny:
            - {pkg: zonewise.dev/zonewise/internal/cli, desc: the kubectl plugin imports the scheduler's rules and not the reverse}
        product:
          files: ['**/internal/**', '**/pkg/**', '**/cmd/scheduler/*', '**/cmd/kubectl-zonewise/*', '!**/internal/fixture/**', '!$test']
          deny:
            - {pkg: zonewise.dev/zonewise/test, desc: the product imports no test code}
            - {pkg: zonewise.dev/zonewise/internal/fixture, desc: the product imports no test code}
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
