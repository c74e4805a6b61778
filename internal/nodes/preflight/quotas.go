package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/spec"
)

// quota is one limit in Service Quotas.
type quota struct{ service, code, name string }

var (
	vpcQuota     = quota{"vpc", "L-F678F1CE", "VPCs"}
	addressQuota = quota{"ec2", "L-0263D0A3", "Elastic IP addresses"}
)

// vcpuClasses are the families that share a vCPU quota, by the letters that their names start with.
var vcpuClasses = []struct {
	name           string
	families       []string
	onDemand, spot string
}{
	{"Standard", []string{"a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"}, "L-1216C47A", "L-34B43A08"},
	{"P", []string{"p"}, "L-417A185B", "L-7212CCBC"},
	{"G and VT", []string{"g", "gr", "vt"}, "L-DB2E81BA", "L-3819A6DF"},
	{"Trn", []string{"trn"}, "L-2C3B7624", "L-6B0D517C"},
	{"Inf", []string{"inf"}, "L-1945791B", "L-B5D1601B"},
	{"DL", []string{"dl"}, "L-6E869C2A", "L-85EED4F7"},
	{"X", []string{"x"}, "L-7295265B", "L-E3A00192"},
	{"F", []string{"f"}, "L-74FC7D96", "L-88CF9481"},
	{"HPC", []string{"hpc"}, "L-F7808C92", ""},
	{"High Memory", []string{"u"}, "L-43DA4232", ""},
}

// vcpuQuota returns the quota that an instance counts against. Its code is empty for a family that the table lacks.
func vcpuQuota(instanceType string, spot bool) quota {
	family := instanceType[:max(strings.IndexAny(instanceType, "0123456789-."), 0)]
	for _, class := range vcpuClasses {
		if !slices.Contains(class.families, family) {
			continue
		}
		if spot {
			return quota{"ec2", class.spot, "vCPUs of " + class.name + " Spot Instances"}
		}
		return quota{"ec2", class.onDemand, "vCPUs of On-Demand " + class.name + " instances"}
	}
	return quota{}
}

// exceeds returns an error finding if used plus need is over the quota.
func (p *preflight) exceeds(ctx context.Context, q quota, used, need int, key, value string) Findings {
	out, err := p.quotas.GetServiceQuota(ctx, &servicequotas.GetServiceQuotaInput{ServiceCode: &q.service, QuotaCode: &q.code})
	if err != nil {
		return unchecked("quotas", err)
	}
	limit := awsapi.OrZero(out.Quota).Value
	if limit == nil || used+need <= int(*limit) {
		return nil
	}
	return Findings{finding(Error, key, value,
		fmt.Sprintf("is over the quota for %s in %s: the stack needs %d, others use %d, and the limit is %d",
			q.name, p.region, need, used, int(*limit)),
		fmt.Sprintf("free some, or ask Service Quotas to raise %s %s to %d", q.service, q.code, used+need))}
}

// checkVCPUs leaves out reserved groups: a reservation was counted when it was made. A hold may not be made yet.
func (p *preflight) checkVCPUs(ctx context.Context) Findings {
	var (
		quotas []quota
		groups = map[quota][]plannedGroup{}
	)
	for _, g := range p.groups {
		q := vcpuQuota(g.request.InstanceType, g.Spot)
		elsewhere := slices.ContainsFunc(g.Types(), func(name string) bool { return vcpuQuota(name, g.Spot) != q })
		if q.code == "" || g.CapacityReservation != "" && !g.isHeld() || g.Paused || elsewhere {
			continue
		}
		if groups[q] == nil {
			quotas = append(quotas, q)
		}
		groups[q] = append(groups[q], g)
	}
	return together(quotas, func(q quota) Findings {
		instances := p.instances()
		if instances.err != nil {
			return unchecked("vCPU quotas", instances.err)
		}
		var (
			need, most, own, others int
			blamed, grows           Finding
		)
		for _, g := range groups[q] {
			nodes, _ := p.running(g) // The listing has worked.
			size := g.size(len(nodes))
			need, most = need+size*g.facts.VCPUs, most+max(size, g.largest())*g.facts.VCPUs
			if size > 0 {
				blamed = g.blameSize(len(nodes))
			}
			if g.largest() > size {
				grows = g.blameMax("", "")
			}
		}
		for _, i := range instances.all {
			cpus := awsapi.OrZero(i.CpuOptions)
			vcpus := awsapi.Int(cpus.CoreCount) * awsapi.Int(cpus.ThreadsPerCore)
			switch {
			case vcpuQuota(string(i.InstanceType), i.InstanceLifecycle == types.InstanceLifecycleTypeSpot) != q:
			case p.ours(i.Tags):
				if slices.ContainsFunc(groups[q], func(g plannedGroup) bool { return g.Name == tagValue(i.Tags, spec.TagNodeGroup) }) {
					own += vcpus
				}
			case i.CapacityReservationId == nil: // Reserved capacity may be outside the quota, or another account's.
				others += vcpus
			}
		}
		var found Findings
		if need > own {
			found = p.exceeds(ctx, q, others, need, blamed.Key, blamed.Value)
		}
		if len(found) == 0 && most > max(need, own) {
			found = p.exceeds(ctx, q, others, most, grows.Key, grows.Value)
			for i := range found {
				found[i].Severity = Warning
			}
		}
		return found
	})
}

func (p *preflight) checkVPCQuota(ctx context.Context) Findings {
	if p.spec.VPC.ID != "" {
		return nil
	}
	pages := ec2.NewDescribeVpcsPaginator(p.ec2, &ec2.DescribeVpcsInput{MaxResults: new(int32(1000))})
	vpcs, err := awsapi.All(ctx, pages, func(page *ec2.DescribeVpcsOutput) []types.Vpc { return page.Vpcs })
	if err != nil {
		return unchecked("the VPC quota", err)
	}
	if slices.ContainsFunc(vpcs, func(v types.Vpc) bool { return p.ours(v.Tags) }) {
		return nil
	}
	caller, err := p.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return unchecked("the VPC quota", err)
	}
	// VPCs that other accounts share with this one are listed too.
	own := slices.DeleteFunc(vpcs, func(v types.Vpc) bool { return aws.ToString(v.OwnerId) != aws.ToString(caller.Account) })
	return p.exceeds(ctx, vpcQuota, len(own), 1, "vpc", "")
}

func (p *preflight) checkAddressQuota(ctx context.Context) Findings {
	if p.spec.VPC.ID != "" {
		return nil
	}
	out, err := p.ec2.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{})
	if err != nil {
		return unchecked("the Elastic IP quota", err)
	}
	used := 0
	for _, address := range out.Addresses {
		if p.ours(address.Tags) {
			return nil
		}
		// Addresses that the account brought, or that a service holds, do not count.
		if pool := aws.ToString(address.PublicIpv4Pool); (pool == "" || pool == "amazon") && address.ServiceManaged == "" {
			used++
		}
	}
	return p.exceeds(ctx, addressQuota, used, 1, "vpc", "")
}
