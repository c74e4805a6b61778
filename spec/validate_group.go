package spec

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxCount         = 10000
	maxHeld          = 1000
	maxInstanceTypes = 20 // what a managed node group takes
	labelName        = `[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?`
)

// The limits of a gp3 volume. EC2 takes 2000 MiB/s, but pulumi-aws v6 refuses more than 1000.
const (
	baseIOPS, maxIOPS, iopsPerGiB              = 3000, 80000, 500
	baseThroughput, maxThroughput, iopsPerMiBs = 125, 1000, 4
)

// An autoscaled group's Auto Scaling group has a tag for each label and taint.
const (
	// Of AWS's 50 tags, the stack takes up to 11, and Cluster Autoscaler 13 whatever the config says.
	maxAutoscaledTags = 26
	// A tag's key has at most 128 characters.
	maxAutoscaledKey = 128 - len("k8s.io/cluster-autoscaler/node-template/label/")
)

var (
	taintEffects   = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	imageFamilies  = []string{string(AL2023), string(Bottlerocket), string(BootstrapSh)}
	efaTypes       = []string{string(InterfaceEFAOnly), string(InterfaceEFA)}
	interfaceTypes = []string{string(InterfaceENA), string(InterfaceEFA), string(InterfaceEFAOnly)}

	groupNameForm = form{
		regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`), "a group's name",
		"use up to 40 lower-case letters, digits and hyphens, like gpu",
	}
	instanceTypeForm = like("an instance type", `[a-z][a-z0-9-]*\.[a-z0-9-]+`, "p5.48xlarge")
	reservationForm  = like("auto, hold or a reservation's ID", `auto|hold|cr-[0-9a-f]+`, "cr-0123456789abcdef0")
	zoneForm         = like("a zone's name or ID", `[a-z0-9]+(-[a-z0-9]+)+`, "us-west-2a or usw2-az1")
	groupIDForm      = like("a security group's ID", `sg-[0-9a-f]+`, "sg-0123456789abcdef0")
	keyPairForm      = like("the name of an EC2 key pair", `[!-~]([ -~]{0,253}[!-~])?`, "my-key, and give neither a file nor the key itself")
	labelKeyForm     = like("a Kubernetes label or taint key", `([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?`+labelName, "team or example.com/team")
	labelValueForm   = form{
		regexp.MustCompile(`^` + labelName + `$`), "a Kubernetes label or taint value",
		"use up to 63 letters, digits and _ . -, with a letter or digit at each end",
	}
)

// Validate returns the group's mistakes as [Problems], or nil.
func (g NodeGroup) Validate() error {
	var v validator
	v.nodeGroup("", g.WithDefaults())
	return v.found.Err()
}

func (v *validator) nodeGroups(s Spec) {
	groups, newVPC := s.NodeGroups, s.VPC.ID == "" && s.Cluster.Name == ""
	if len(groups) > MaxNodeGroups {
		v.add("nodeGroups", "", fmt.Sprintf("has %d groups", len(groups)), fmt.Sprintf("keep to %d", MaxNodeGroups))
		return
	}
	first := map[string]int{}
	for i, g := range groups {
		if j, taken := first[g.Name]; taken && g.Name != "" {
			v.add(GroupKey(i, "name"), g.Name, "is a duplicate of the name of "+item("nodeGroups", j), "give each group its own")
		} else {
			first[g.Name] = i
		}
		v.nodeGroup(GroupKey(i, ""), g)
		if len(g.SecurityGroups) > 0 && newVPC {
			v.add(GroupKey(i, "securityGroups"), "", "names existing groups, which a new VPC cannot hold", "set vpc.id, or remove it")
		}
		if len(g.Subnets) > 0 && newVPC {
			v.add(GroupKey(i, "subnets"), strings.Join(g.Subnets, ", "), "names existing subnets, which a new VPC cannot hold", "set vpc.id, or remove it")
		}
		v.allTags(GroupKey(i, ""), g, s.Tags)
	}
}

// allTags checks a group's tags together with the stack's, and with those that an autoscaler needs.
func (v *validator) allTags(at string, g NodeGroup, ofStack map[string]string) {
	if len(g.Tags) > maxTags || len(ofStack) > maxTags {
		return // That is a problem already.
	}
	count := len(ofStack)
	for _, name := range slices.Sorted(maps.Keys(g.Tags)) {
		if _, replaces := ofStack[name]; replaces {
			continue
		}
		count++
		for other := range ofStack {
			if strings.EqualFold(name, other) {
				v.add(at+"tags."+name, "", "differs from the stack's tag "+printable(other)+" only in case, which IAM ignores", "spell them alike")
			}
		}
	}
	switch scheduling := len(g.Labels) + len(g.Taints); {
	case g.MaxCount > 0 && count+scheduling > maxAutoscaledTags:
		v.add(at+"maxCount", strconv.Itoa(g.MaxCount),
			fmt.Sprintf("needs a tag for each of %d labels and taints, besides the %d of the stack and the group", scheduling, count),
			fmt.Sprintf("keep to %d in all, as AWS allows 50 and the stack and the autoscaler need their own", maxAutoscaledTags))
	case count > maxTags:
		v.add(at+"tags", "", fmt.Sprintf("has %d entries with the stack's", count),
			fmt.Sprintf("keep to %d, as AWS allows 50 and the stack adds its own", maxTags))
	}
}

// nodeGroup checks one group, whose keys all start with at.
func (v *validator) nodeGroup(at string, g NodeGroup) {
	v.required(at+"name", g.Name, groupNameForm)
	v.size(at, g)
	v.volume(at, g)
	v.between(at+"maxPods", g.MaxPods, 0, 10000)
	v.listOf(at+"securityGroups", g.SecurityGroups, groupIDForm)
	v.optional(at+"sshKey", g.SSHKey, keyPairForm)
	v.tags(at+"tags", g.Tags)
	v.groupRole(at, g)
	v.capacity(at, g)
	v.zones(at, g)
	v.efa(at+"efa", g.EFA)
	v.image(at, g)
	v.scheduling(at, g)
}

func (v *validator) size(at string, g NodeGroup) {
	before := len(v.found)
	v.between(at+"minCount", g.MinCount, 0, maxCount)
	v.between(at+"maxCount", g.MaxCount, 0, maxCount)
	if len(v.found) > before {
		return // Count may be a copy of minCount.
	}
	switch count := strconv.Itoa(g.Count); {
	case g.MaxCount == 0 && g.MinCount > 0:
		v.add(at+"minCount", strconv.Itoa(g.MinCount), "has no effect without maxCount", "set maxCount, or use count for a fixed size")
	case g.MaxCount == 0 || g.Count < 0:
		v.between(at+"count", g.Count, 0, maxCount)
	case g.MinCount > g.MaxCount:
		v.add(at+"minCount", strconv.Itoa(g.MinCount), "is above maxCount", fmt.Sprintf("use at most %d, or raise maxCount", g.MaxCount))
	case g.Count > g.MaxCount:
		v.add(at+"count", count, "is above maxCount", fmt.Sprintf("use at most %d, or remove it", g.MaxCount))
	case g.Count < g.MinCount && !g.Paused:
		v.add(at+"count", count, "is below minCount", fmt.Sprintf("use at least %d, or remove it", g.MinCount))
	}
}

func (v *validator) volume(at string, g NodeGroup) {
	v.optional(at+"volumeKmsKey", g.VolumeKMSKey, kmsKeyForm)
	before := len(v.found)
	iops, throughput := cmp.Or(g.VolumeIOPS, baseIOPS), cmp.Or(g.VolumeThroughput, baseThroughput)
	v.between(at+"volumeSize", g.VolumeSize, 20, 16384)
	v.between(at+"volumeIops", iops, baseIOPS, maxIOPS)
	v.between(at+"volumeThroughput", throughput, baseThroughput, maxThroughput)
	if len(v.found) > before {
		return
	}
	if iops > g.VolumeSize*iopsPerGiB {
		v.add(at+"volumeIops", strconv.Itoa(iops), fmt.Sprintf("is more than %d for each of the volume's %d GiB", iopsPerGiB, g.VolumeSize),
			fmt.Sprintf("use at most %d, or raise volumeSize to %d", g.VolumeSize*iopsPerGiB, (iops+iopsPerGiB-1)/iopsPerGiB))
	}
	if throughput*iopsPerMiBs > iops {
		v.add(at+"volumeThroughput", strconv.Itoa(throughput), fmt.Sprintf("is more than a quarter of the volume's %d IOPS", iops),
			fmt.Sprintf("use at most %d, or raise volumeIops to %d", iops/iopsPerMiBs, throughput*iopsPerMiBs))
	}
}

func (v *validator) zones(at string, g NodeGroup) {
	v.listOf(at+"subnets", g.Subnets, subnetForm)
	v.list(at+"zones", g.Zones, func(key, zone string) {
		if zone != AllZones {
			v.required(key, zone, zoneForm)
		} else if len(g.Zones) > 1 {
			v.add(key, zone, "is listed beside other zones", "remove it, or them")
		}
	})
	switch key, value := at+"zones", strings.Join(g.Zones, ", "); {
	case len(g.Zones) == 0:
	case !g.EFA.Disabled:
		v.add(key, value, "is set for a group with EFA, whose traffic does not cross zones", "set efa: false, or use zone")
	case g.Zone != "":
		v.add(key, value, "is set beside zone", "remove one of the two")
	case g.CapacityReservation != "":
		v.add(key, value, "cannot be used with capacityReservation, which is in one zone", "remove one of the two")
	}
}

func (v *validator) capacity(at string, g NodeGroup) {
	v.listOf(at+"instanceTypes", g.InstanceTypes, instanceTypeForm)
	switch {
	case len(g.InstanceTypes) == 0:
		v.required(at+"instanceType", g.InstanceType, instanceTypeForm)
	case g.InstanceType != "":
		v.add(at+"instanceTypes", "", "is set beside instanceType", "remove one of the two")
	case len(g.InstanceTypes) > maxInstanceTypes:
		v.add(at+"instanceTypes", "", fmt.Sprintf("has %d types", len(g.InstanceTypes)), fmt.Sprintf("keep to %d", maxInstanceTypes))
	case len(g.InstanceTypes) > 1 && !g.EFA.Disabled:
		v.add(at+"instanceTypes", "", "has several types, but an EFA layout fits only one", "set efa: false, or use instanceType")
	case len(g.InstanceTypes) > 1 && g.CapacityReservation != "":
		v.add(at+"instanceTypes", "", "has several types, but a reservation holds only one", "use instanceType")
	}
	v.optional(at+"zone", g.Zone, zoneForm)
	v.optional(at+"capacityReservation", g.CapacityReservation, reservationForm)
	if g.Spot && g.CapacityReservation != "" {
		v.add(at+"spot", "true", "cannot be used with capacityReservation", "remove one of the two")
	}
	if g.Count > maxHeld && g.Count <= maxCount && g.CapacityReservation == HoldReservation {
		v.add(at+"count", strconv.Itoa(g.Count), "is more than one reservation holds", fmt.Sprintf("use at most %d, or several groups", maxHeld))
	}
	if g.MaxCount > 0 && g.CapacityReservation == HoldReservation {
		v.add(at+"maxCount", strconv.Itoa(g.MaxCount), "cannot be used with capacityReservation: hold, which follows count and not an autoscaler",
			"remove one of the two")
	}
}

func (v *validator) efa(key string, e EFA) {
	switch {
	case e.Disabled && (e.Type != "" || e.Count != 0 || len(e.Interfaces) > 0):
		v.add(key+".disabled", "true", "is set beside other EFA options", "remove it, or them")
	case len(e.Interfaces) > 0 && (e.Type != "" || e.Count != 0):
		v.add(key+".interfaces", "", "is the whole layout, so type and count have no effect", "remove them, or the list")
	case e.Type != "":
		v.oneOf(key+".type", string(e.Type), efaTypes...)
	}
	v.between(key+".count", e.Count, 0, 1000)
	for i, iface := range e.Interfaces {
		at := item(key+".interfaces", i)
		v.between(at+".card", iface.Card, 0, 1000)
		v.between(at+".device", iface.Device, 0, 1000)
		v.oneOf(at+".type", string(iface.Type), interfaceTypes...)
	}
}

func (v *validator) scheduling(at string, g NodeGroup) {
	for _, name := range slices.Sorted(maps.Keys(g.Labels)) {
		key := at + "labels." + name
		switch {
		case !labelKeyForm.pattern.MatchString(name):
			v.add(key, name, "is not "+labelKeyForm.noun, labelKeyForm.fix)
		case strings.HasPrefix(name, Project+"/"):
			v.add(key, "", "is a label that efastack sets", "choose another name")
		case kubeletRefuses(name):
			v.add(key, "", "is a label that a node may not give itself, so the kubelet would not start", "use your own domain, or node.kubernetes.io/")
		default:
			v.optional(key, g.Labels[name], labelValueForm)
			v.fitsInTag(key, name, g)
		}
	}
	seen := map[Taint]bool{}
	for i, t := range g.Taints {
		key := item(at+"taints", i)
		v.required(key+".key", t.Key, labelKeyForm)
		v.fitsInTag(key+".key", t.Key, g)
		v.optional(key+".value", t.Value, labelValueForm)
		v.oneOf(key+".effect", t.Effect, taintEffects...)
		t.Value = ""
		if seen[t] {
			v.add(key, t.String(), "is listed twice", "keep one taint for each key and effect")
		}
		seen[t] = true
	}
}

// fitsInTag checks the name of a label or a taint, which an autoscaler reads from a tag's key.
func (v *validator) fitsInTag(key, name string, g NodeGroup) {
	if g.MaxCount > 0 && len(name) > maxAutoscaledKey {
		v.add(key, name, "is too long for the tag that tells an autoscaler of it", fmt.Sprintf("use at most %d characters", maxAutoscaledKey))
	}
}

// kubeletRefuses reports whether a label is in a domain that Kubernetes keeps for itself.
func kubeletRefuses(label string) bool {
	domain, _, prefixed := strings.Cut(label, "/")
	in := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	return prefixed && (in("kubernetes.io") || in("k8s.io")) && !in("node.kubernetes.io") && !in("kubelet.kubernetes.io")
}
