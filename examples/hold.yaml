# Two H100 nodes, reserved before anything else is built. If no zone has them,
# up exits 4 within seconds. The reservation bills from that moment, and ends
# with the stack, or after the ttl.
region: us-west-2
ttl: 8h
nodeGroups:
  - name: gpu
    instanceType: p5.48xlarge
    count: 2
    capacityReservation: hold
