# An EKS cluster with EFA nodes. `efastack check` tests this file against your
# account without creating anything.

# region: us-west-2              # default: your AWS profile's
kubernetesVersion: "1.36"
# ttl: 3h                        # lets `efastack reap` destroy the stack after this long
# maxHourlyCost: 10              # dollars; up refuses a config that could cost more
# tags: {team: ml}

# iam:
#   permissionsBoundary: arn:aws:iam::111122223333:policy/Boundary  # for every role that the stack creates

nodeGroups:
  - name: efa
    instanceType: c5n.9xlarge    # a cheap type with EFA; p5.48xlarge, trn1.32xlarge, ...
    count: 2
    # maxCount: 4                # hands the size to an autoscaler
    # capacityReservation: auto  # or the ID of a reservation or Capacity Block
    # zone: us-west-2a           # default: the first that sells the type and has capacity
    # efa: efa-only              # or efa, a number of EFAs, or false
    # image: al2023              # or bottlerocket, or an AMI's ID
    # volumeSize: 200            # GiB
    # volumeKmsKey: arn:aws:kms:us-west-2:111122223333:alias/ebs
    # ssm: true                  # a shell on the nodes, through Session Manager
    # kubelet: {cpuManagerPolicy: static}
    # labels: {team: ml}
    # taints: ["dedicated=ml:NoSchedule"]

# vpc:                           # default: a new VPC, deleted with the stack
#   id: vpc-0123456789abcdef0
#   subnets: [subnet-0123456789abcdef0, subnet-0123456789abcdef1]

# cluster:                       # default: a new one; `cluster: {name: ml}` adds the nodes to an existing one
#   adminRoles: ["arn:aws:iam::111122223333:role/Admin"]
#   allowedCidrs: [0.0.0.0/0] # narrow it to the public addresses that you call from
#   addons: [{name: aws-ebs-csi-driver, version: latest, podIdentity: true}]
#   podIdentities: [{namespace: ml, serviceAccount: trainer, policies: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]}]

# fabric:
#   mirror: 111122223333.dkr.ecr.us-west-2.amazonaws.com  # has the device plugins' images, for a VPC without NAT
