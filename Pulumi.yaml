name: efastack
description: An EKS cluster with EFA node groups that one destroy removes completely
runtime: go
plugins:
  providers:
    - name: efastack
      path: ./cmd/pulumi-resource-efastack
# docs/config.md describes every key. Pulumi requires a declared key that has no
# default, so each has an empty one, which efastack reads as "not set".
config:
  kubernetesVersion:
    description: The cluster's minor version, such as 1.35
    default: ""
  ttl:
    description: How long after its last up the stack may be reaped, such as 3h
    default: ""
  maxStacks:
    description: Refuses a new stack while this many are alive
    default: ""
  maxHourlyCost:
    description: Refuses an up after which the stack could cost more than this many dollars an hour
    default: ""
  tags:
    description: Tags for every AWS resource
    default: ""
  iam:
    description: A permissions boundary for every role; existing cluster and node roles
    default: ""
  proxy:
    description: The HTTP proxy through which the nodes reach the internet
    default: ""
  vpc:
    description: A new VPC's cidr, or an existing one's id and subnets; zones to exclude
    default: ""
  cluster:
    description: A new control plane's options, or the name of an existing cluster
    default: ""
  nodeGroups:
    description: A list of groups, each with a name, an instanceType and a count
    default: ""
  fabric:
    description: What up installs on the nodes and waits for
    default: ""
  cleanup:
    description: Settings of the drain that runs during destroy
    default: ""
  watch:
    description: The controller that cleans up in a living cluster
    default: ""
