version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [depguard, errorlint, gocritic, lll, revive]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [staticcheck], text: "SA1019.*exported only for efastack's own packages"}
  settings:
    lll: {line-length: 160, tab-width: 4}
    # What each package may import of this module, from the bottom layer up. Tests may import anything.
    depguard:
      rules:
        # The base imports nothing of this module.
        base:
          <<: &layer
            list-mode: lax
            deny: [{pkg: github.com/efastack/efastack, desc: "it is not below this package; see Layers in docs/design.md"}]
          files:
            - "${base-path}/internal/poll/*.go"
            - "${base-path}/internal/proc/*.go"
            - "${base-path}/internal/progress/*.go"
            - "${base-path}/internal/junit/*.go"
            - "${base-path}/internal/yamlfile/*.go"
            - "${base-path}/internal/framework/*.go"
            - "${base-path}/internal/pullrequest/*.go"
            - "${base-path}/internal/aws/tagkey/*.go"
            - "${base-path}/internal/sandboxenv/toolcache/*.go"
            - "!$test"
        lockowner:
          <<: *layer
          files: ["${base-path}/internal/proc/lockowner/*.go", "!$test"]
          allow: [&proc github.com/efastack/efastack/internal/proc$]
        github:
          <<: *layer
          files: ["${base-path}/internal/pullrequest/github/*.go", "!$test"]
          allow: [&pullrequest github.com/efastack/efastack/internal/pullrequest$]
        # The config, and AWS and Kubernetes clients.
        spec:
          <<: *layer
          files: ["${base-path}/spec/*.go", "!$test"]
          allow: [&tagkey github.com/efastack/efastack/internal/aws/tagkey$, &yamlfile github.com/efastack/efastack/internal/yamlfile$]
        efa:
          <<: *layer
          files: ["${base-path}/efa/*.go", "!$test"]
          allow: [&spec github.com/efastack/efastack/spec$]
        awsapi:
          <<: *layer
          files: ["${base-path}/internal/aws/awsapi/*.go", "!$test"]
          allow: [&poll github.com/efastack/efastack/internal/poll$]
        awsconfig:
          <<: *layer
          files: ["${base-path}/internal/aws/awsconfig/*.go", "!$test"]
          allow: [&awsapi github.com/efastack/efastack/internal/aws/awsapi$, *spec]
        pricing:
          <<: *layer
          files: ["${base-path}/internal/aws/pricing/*.go", "!$test"]
          allow: [&awsconfig github.com/efastack/efastack/internal/aws/awsconfig$, *awsapi, *spec]
        kube:
          <<: *layer
          files: ["${base-path}/internal/kube/*.go", "!$test"]
          allow: [*awsconfig, *awsapi, *spec]
        # Nodes and cleanup.
        userdata:
          <<: *layer
          files: ["${base-path}/internal/nodes/userdata/*.go", "!$test"]
          allow: [*spec]
        capacity:
          <<: *layer
          files: ["${base-path}/internal/nodes/capacity/*.go", "!$test"]
          allow: [&userdata github.com/efastack/efastack/internal/nodes/userdata$, &efa github.com/efastack/efastack/efa$, *tagkey, *awsapi, *spec]
        eksctl:
          <<: *layer
          files: ["${base-path}/internal/eksctl/*.go", "!$test"]
          allow: [*userdata, *yamlfile, *spec]
        preflight:
          <<: *layer
          files: ["${base-path}/internal/nodes/preflight/*.go", "!$test"]
          allow: [
            &capacity github.com/efastack/efastack/internal/nodes/capacity$, &kube github.com/efastack/efastack/internal/kube$,
            &pricing github.com/efastack/efastack/internal/aws/pricing$,
            github.com/efastack/efastack/internal/nodes/readiness$, *userdata, *tagkey, *awsconfig, *awsapi, *spec]
        hold:
          <<: *layer
          files: ["${base-path}/internal/nodes/hold/*.go", "!$test"]
          allow: [*capacity, *tagkey, *awsapi, *poll, *spec]
        readiness:
          <<: *layer
          files: ["${base-path}/internal/nodes/readiness/*.go", "!$test"]
          allow: [
            &diagnose github.com/efastack/efastack/internal/kube/diagnose$,
            *kube, *capacity, *awsapi, *poll, *spec]
        workload:
          <<: *layer
          files: ["${base-path}/internal/kube/workload/*.go", "!$test"]
          allow: [&readiness github.com/efastack/efastack/internal/nodes/readiness$, *kube, *poll, *spec]
        collective:
          <<: *layer
          files: ["${base-path}/internal/kube/collective/*.go", "!$test"]
          allow: [&workload github.com/efastack/efastack/internal/kube/workload$, *readiness, *kube, *poll, *spec]
        diagnose:
          <<: *layer
          files: ["${base-path}/internal/kube/diagnose/*.go", "!$test"]
          allow: [*workload, *kube, *awsconfig, *awsapi, *spec]
        cleanup:
          <<: *layer
          files: ["${base-path}/cleanup/*.go", "!$test"]
          allow: [*awsapi, *tagkey, *poll, *spec]
        usage:
          <<: *layer
          files: ["${base-path}/internal/usage/*.go", "!$test"]
          allow: [
            &cleanup github.com/efastack/efastack/cleanup$,
            *pricing, *readiness, *capacity, *awsconfig, *awsapi, *tagkey, *spec]
        iampolicy:
          <<: *layer
          files: ["${base-path}/internal/aws/iampolicy/*.go", "!$test"]
          allow: [*cleanup, *tagkey, *spec]
        install:
          <<: *layer
          files: ["${base-path}/internal/watch/install/*.go", "!$test"]
          allow: [*poll]
        watch:
          <<: *layer
          files: ["${base-path}/internal/watch/*.go", "!$test"]
          allow: [&install github.com/efastack/efastack/internal/watch/install$, *cleanup]
        # Pulumi resources and components.
        provider:
          <<: *layer
          files: ["${base-path}/provider/*.go", "!$test"]
          allow: [
            &framework github.com/efastack/efastack/internal/framework$,
            &hold github.com/efastack/efastack/internal/nodes/hold$,
            *readiness, *cleanup, *install, *capacity, *kube, *awsconfig, *awsapi, *poll, *spec]
        fleet:
          <<: *layer
          files: ["${base-path}/internal/fleet/*.go", "!$test"]
          allow: [
            &provider github.com/efastack/efastack/provider$, &usage github.com/efastack/efastack/internal/usage$,
            *pricing, *pullrequest, *cleanup, *awsconfig, *awsapi, *spec]
        infra:
          <<: *layer
          files: ["${base-path}/infra/*.go", "!$test"]
          allow: [
            &fleet github.com/efastack/efastack/internal/fleet$,
            &iampolicy github.com/efastack/efastack/internal/aws/iampolicy$,
            &preflight github.com/efastack/efastack/internal/nodes/preflight$,
            *provider, *install, *hold, *capacity, *kube, *awsconfig, *awsapi, *tagkey, *efa, *spec]
        nodegroups:
          <<: *layer
          files: ["${base-path}/nodegroups/*.go", "!$test"]
          allow: [&infra github.com/efastack/efastack/infra$, *provider, *userdata, *spec]
        stack:
          <<: *layer
          files: ["${base-path}/stack/*.go", "!$test"]
          allow: [&nodegroups github.com/efastack/efastack/nodegroups$, *infra, *awsconfig, *spec]
        components:
          <<: *layer
          files: ["${base-path}/internal/components/*.go", "!$test"]
          allow: [&stack github.com/efastack/efastack/stack$, *nodegroups, *infra, *provider, *framework, *cleanup, *awsconfig, *awsapi, *spec]
        # The sandbox checks the product, so the two share no code.
        sandbox:
          <<: *layer
          files: ["${base-path}/sandbox/**", "!$test"]
          allow: [github.com/efastack/efastack/sandbox/internal/]
        tools:
          <<: *layer
          files: ["${base-path}/tools/**", "!$test"]
          allow: [&tools github.com/efastack/efastack/tools$, &toolcache github.com/efastack/efastack/internal/sandboxenv/toolcache$]
        sandboxenv:
          <<: *layer
          files: ["${base-path}/internal/sandboxenv/*.go", "!$test"]
          allow: [&sandbox github.com/efastack/efastack/sandbox$, *tools, *toolcache, *poll]
        # The driver, and what is built on it.
        driver:
          <<: *layer
          files: ["${base-path}/driver/*.go", "!$test"]
          allow: [
            &lockowner github.com/efastack/efastack/internal/proc/lockowner$, github.com/efastack/efastack/internal/progress$, *stack, *pricing, *usage,
            *infra, *fleet, *hold, *preflight, *readiness, *provider, *cleanup, *capacity, *kube, *awsconfig, *awsapi, *tagkey, *pullrequest, *proc, *spec]
        comment:
          <<: *layer
          files: ["${base-path}/internal/pullrequest/comment/*.go", "!$test"]
          allow: [&driver github.com/efastack/efastack/driver$, *pricing, *spec]
        attach:
          <<: *layer
          files: ["${base-path}/internal/attach/*.go", "!$test"]
          allow: [*driver, *stack, *cleanup, *kube, *awsconfig, *awsapi, *spec]
        sandboxpreview:
          <<: *layer
          files: ["${base-path}/internal/sandboxenv/sandboxpreview/*.go", "!$test"]
          allow: [&sandboxenv github.com/efastack/efastack/internal/sandboxenv$, *driver, *sandbox, *readiness, *capacity, *pricing, *awsapi, *spec]
        efatest:
          <<: *layer
          files: ["${base-path}/efatest/*.go", "!$test"]
          allow: [
            &collective github.com/efastack/efastack/internal/kube/collective$,
            github.com/efastack/efastack/internal/attach$,
            *driver, *sandboxenv, *sandbox, *stack, *cleanup, *workload, *readiness, *diagnose, *kube, *awsconfig, *awsapi, *poll, *proc, *spec]
        program:
          <<: *layer
          files: ["${base-path}/main.go", "!$test"]
          allow: [*stack]
        plugin:
          <<: *layer
          files: ["${base-path}/cmd/pulumi-resource-efastack/*.go", "!$test"]
          allow: [github.com/efastack/efastack/internal/components$, *lockowner]
        examples:
          <<: *layer
          files: ["${base-path}/examples/**", "!$test"]
          allow: [*nodegroups, *infra, *spec]
        # The CLI and the helpers of tests may import anything. Any other package needs a rule above.
        unplaced:
          list-mode: lax
          deny: [{pkg: github.com/efastack/efastack, desc: "give this package a rule in .golangci.yml, and list it under unplaced"}]
          files:
            - "!$test"
            - "!${base-path}/{cmd/efastack,tests}/**"
            - "!${base-path}/internal/**/{capacitytest,collectivetest,fleettest,githubtest,iamtest,kubetest,screentest,tooltest}/*.go"
            - "!${base-path}/main.go"
            - "!${base-path}/{sandbox,tools,examples}/**"
            - "!${base-path}/{spec,efa,cleanup,provider,infra,nodegroups,stack,driver,efatest,cmd/pulumi-resource-efastack}/*.go"
            - "!${base-path}/internal/{attach,eksctl,poll,proc,progress,junit,framework,components,pullrequest,kube,watch,fleet,usage,sandboxenv,yamlfile}/*.go"
            - "!${base-path}/internal/aws/{tagkey,awsapi,awsconfig,iampolicy,pricing}/*.go"
            - "!${base-path}/internal/kube/{diagnose,collective,workload}/*.go"
            - "!${base-path}/internal/nodes/{userdata,capacity,hold,preflight,readiness}/*.go"
            - "!${base-path}/internal/proc/{lockowner}/*.go"
            - "!${base-path}/internal/pullrequest/{github,comment}/*.go"
            - "!${base-path}/internal/sandboxenv/{toolcache,sandboxpreview}/*.go"
            - "!${base-path}/internal/watch/{install}/*.go"
        conformance:
          list-mode: lax
          files: ["${base-path}/conformance/*.go", "!${base-path}/conformance/target_test.go"]
          deny: [{pkg: github.com/efastack/efastack, desc: the claims are written against the AWS SDK alone}]
        # Other modules.
        cleanup-stands-alone:
          files: ["${base-path}/cleanup/*.go", "${base-path}/internal/{poll,aws/awsapi}/*.go", "!$test"]
          deny:
            - {pkg: github.com/pulumi, desc: cleanup works without Pulumi}
            - {pkg: k8s.io, desc: cleanup works without Kubernetes}
            - {pkg: sigs.k8s.io, desc: cleanup works without Kubernetes}
        no-log:
          files: ["!${base-path}/sandbox/internal/wire/gen/*.go"]
          deny: [{pkg: log$, desc: "Pulumi's SDK discards what package log prints: write to os.Stderr"}]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
