# The shape of the benchmark's whole stack, for OpenTofu. It waits for instances, but not for Ready nodes or devices.

locals {
  zones  = data.aws_availability_zones.all.names
  groups = {
    gpu    = { type = "p5.48xlarge", count = 2, efas = 32, image = "nvidia" }
    system = { type = "m5.large", count = 1, efas = 0, image = "standard" }
  }
  policies = merge(
    { cluster = ["AmazonEKSClusterPolicy", "AmazonEKSVPCResourceController"] },
    { for name in keys(local.groups) : name => ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly"] },
  )
  cluster_group = aws_eks_cluster.life.vpc_config[0].cluster_security_group_id
}

data "aws_availability_zones" "all" {
  state = "available"
}

data "aws_ssm_parameter" "image" {
  for_each = local.groups
  name     = "/aws/service/eks/optimized-ami/${aws_eks_cluster.life.version}/amazon-linux-2023/x86_64/${each.value.image}/recommended/image_id"
}

resource "aws_vpc" "life" {
  cidr_block           = "10.0.0.0/16"
  enable_dns_hostnames = true
}

resource "aws_subnet" "public" {
  count             = length(local.zones)
  vpc_id            = aws_vpc.life.id
  cidr_block        = cidrsubnet(aws_vpc.life.cidr_block, 8, 240 + count.index)
  availability_zone = local.zones[count.index]
}

resource "aws_subnet" "private" {
  count             = length(local.zones)
  vpc_id            = aws_vpc.life.id
  cidr_block        = cidrsubnet(aws_vpc.life.cidr_block, 3, count.index)
  availability_zone = local.zones[count.index]
}

resource "aws_internet_gateway" "life" {
  vpc_id = aws_vpc.life.id
}

resource "aws_eip" "nat" {
  domain     = "vpc"
  depends_on = [aws_internet_gateway.life]
}

resource "aws_nat_gateway" "life" {
  allocation_id = aws_eip.nat.allocation_id
  subnet_id     = aws_subnet.public[0].id
}

resource "aws_route_table" "tier" {
  for_each = toset(["public", "private"])
  vpc_id   = aws_vpc.life.id
}

resource "aws_route" "public" {
  route_table_id         = aws_route_table.tier["public"].id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.life.id
}

resource "aws_route" "private" {
  route_table_id         = aws_route_table.tier["private"].id
  destination_cidr_block = "0.0.0.0/0"
  nat_gateway_id         = aws_nat_gateway.life.id
}

resource "aws_route_table_association" "public" {
  count          = length(local.zones)
  route_table_id = aws_route_table.tier["public"].id
  subnet_id      = aws_subnet.public[count.index].id
}

resource "aws_route_table_association" "private" {
  count          = length(local.zones)
  route_table_id = aws_route_table.tier["private"].id
  subnet_id      = aws_subnet.private[count.index].id
}

resource "aws_iam_role" "for" {
  for_each = local.policies
  name     = "life-${each.key}"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "${each.key == "cluster" ? "eks" : "ec2"}.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "all" {
  for_each   = merge([for role, names in local.policies : { for name in names : "${role} ${name}" => { role = role, name = name } }]...)
  role       = aws_iam_role.for[each.value.role].name
  policy_arn = "arn:aws:iam::aws:policy/${each.value.name}"
}

resource "aws_eks_cluster" "life" {
  name     = "life"
  role_arn = aws_iam_role.for["cluster"].arn
  access_config {
    authentication_mode = "API"
  }
  vpc_config {
    subnet_ids              = aws_subnet.private[*].id
    endpoint_private_access = true
  }
  depends_on = [aws_iam_role_policy_attachment.all]
}

resource "aws_eks_addon" "cni" {
  cluster_name                = aws_eks_cluster.life.name
  addon_name                  = "vpc-cni"
  resolve_conflicts_on_create = "OVERWRITE"
  preserve                    = true
}

resource "aws_eks_access_entry" "nodes" {
  for_each      = local.groups
  cluster_name  = aws_eks_cluster.life.name
  principal_arn = aws_iam_role.for[each.key].arn
  type          = "EC2_LINUX"
}

resource "aws_iam_instance_profile" "nodes" {
  for_each = local.groups
  name     = "life-${each.key}"
  role     = aws_iam_role.for[each.key].name
}

resource "aws_placement_group" "efa" {
  name     = "life"
  strategy = "cluster"
}

resource "aws_launch_template" "nodes" {
  for_each      = local.groups
  name          = "life-${each.key}"
  image_id      = data.aws_ssm_parameter.image[each.key].insecure_value
  instance_type = each.value.type
  iam_instance_profile {
    arn = aws_iam_instance_profile.nodes[each.key].arn
  }
  dynamic "placement" {
    for_each = range(min(each.value.efas, 1))
    content {
      group_name = aws_placement_group.efa.name
    }
  }
  dynamic "network_interfaces" {
    for_each = range(max(each.value.efas, 1))
    content {
      network_card_index    = network_interfaces.value
      device_index          = min(network_interfaces.value, 1)
      interface_type        = each.value.efas == 0 ? "interface" : network_interfaces.value == 0 ? "efa" : "efa-only"
      security_groups       = [local.cluster_group]
      delete_on_termination = true
    }
  }
  user_data = base64encode(yamlencode({
    apiVersion = "node.eks.aws/v1alpha1"
    kind       = "NodeConfig"
    spec = { cluster = {
      name                 = aws_eks_cluster.life.name
      apiServerEndpoint    = aws_eks_cluster.life.endpoint
      certificateAuthority = aws_eks_cluster.life.certificate_authority[0].data
      cidr                 = aws_eks_cluster.life.kubernetes_network_config[0].service_ipv4_cidr
    } }
  }))
}

resource "aws_autoscaling_group" "nodes" {
  for_each            = local.groups
  name                = "life-${each.key}"
  min_size            = each.value.count
  max_size            = each.value.count
  vpc_zone_identifier = [aws_subnet.private[1].id]
  launch_template {
    id      = aws_launch_template.nodes[each.key].id
    version = aws_launch_template.nodes[each.key].latest_version
  }
  depends_on = [
    aws_eks_access_entry.nodes, aws_eks_addon.cni,
    aws_route.public, aws_route.private, aws_route_table_association.public, aws_route_table_association.private,
  ]
}
