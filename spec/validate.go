package spec

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/efastack/efastack/internal/aws/tagkey"
)

// MaxNodeGroups is the most node groups that a stack may have.
const MaxNodeGroups = 100

// AWS allows 50 tags on a resource; the rest are for efastack, EKS and Auto Scaling.
const maxTags = 35

var logTypes = []string{"api", "audit", "authenticator", "controllerManager", "scheduler"}

// form is the shape that a text value must have.
type form struct {
	pattern *regexp.Regexp
	noun    string
	fix     string
}

func like(noun, pattern, example string) form {
	return form{regexp.MustCompile(`^(?:` + pattern + `)$`), noun, "write it like " + example}
}

var (
	regionForm    = like("a region", `[a-z]{2,4}(-[a-z]+)+-\d+`, "us-west-2")
	versionForm   = like("a Kubernetes minor version", `1\.[1-9]\d+`, defaultKubernetesVersion)
	vpcForm       = like("a VPC ID", `vpc-[0-9a-f]+`, "vpc-0123456789abcdef0")
	subnetForm    = like("a subnet ID", `subnet-[0-9a-f]+`, "subnet-0123456789abcdef0")
	roleForm      = like("the ARN of an IAM role", `arn:aws[a-z-]*:iam::\d{12}:role/[!-~]+`, "arn:aws:iam::111122223333:role/Admin")
	policyForm    = like("the ARN of an IAM policy", `arn:aws[a-z-]*:iam::(\d{12}|aws):policy/[!-~]+`, "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess")
	principalForm = like("a service principal", `[a-z0-9-]+(\.[a-z0-9-]+)+`, "eks.amazonaws.com")
	kmsKeyForm    = like("the ARN of a KMS key or alias", `arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:(key|alias)/[\w/-]+`,
		"arn:aws:kms:us-west-2:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab")
	containerForm = like("a container image", `[A-Za-z0-9][\w.:/@-]*`, "registry.example.com/efastack:v1")

	// IAM and EKS allow no other characters in a tag.
	tagText = regexp.MustCompile(`^[\p{L}\p{Z}\p{N}_.:/=+\-@]*$`)
)

// Validate returns every mistake that can be found without asking AWS, as
// [Problems], or nil.
func (s Spec) Validate() error { return s.problems().Err() }

func (s Spec) problems() Problems {
	s = s.WithDefaults()
	var v validator
	v.optional("region", s.Region, regionForm)
	v.optional("kubernetesVersion", s.KubernetesVersion, versionForm)
	v.duration("ttl", s.TTL)
	v.duration("fabric.timeout", s.Fabric.Timeout)
	v.duration("cleanup.timeout", s.Cleanup.Timeout)
	if s.MaxStacks < 0 {
		v.add("maxStacks", strconv.Itoa(s.MaxStacks), "is negative", "leave it out for no limit")
	}
	if limit := s.MaxHourlyCost; limit < 0 || math.IsNaN(limit) || math.IsInf(limit, 0) {
		v.add("maxHourlyCost", fmt.Sprint(limit), "is not a positive amount", "leave it out for no limit")
	}
	v.tags("tags", s.Tags)
	v.optional("vpc.id", s.VPC.ID, vpcForm)
	v.listOf("vpc.subnets", s.VPC.Subnets, subnetForm)
	v.listOf("vpc.excludeZones", s.VPC.ExcludeZones, zoneForm)
	if s.Cluster.Name != "" {
		v.guest(s)
	} else {
		v.vpc(s.VPC)
		v.cluster(s.Cluster)
		v.watch(s)
	}
	v.listOf("cluster.nodePolicies", s.Cluster.NodePolicies, policyForm)
	v.eksEndpoint(s.Cluster.EKSEndpoint)
	v.iam(s)
	v.podIdentities(s)
	v.proxy(s)
	v.pluginImages(s.Fabric)
	v.nodeGroups(s)
	return v.found
}

func (v *validator) watch(s Spec) {
	v.optional("watch.image", s.Watch.Image, containerForm)
	if s.Watch.Image != "" && !s.Fabric.Kubernetes.Enabled() {
		v.add("watch.image", s.Watch.Image, "is installed through the Kubernetes API, which fabric.kubernetes turns off", "remove one of the two")
	}
}

// validator gathers problems.
type validator struct{ found Problems }

func (v *validator) add(key, value, message, fix string) {
	v.found = append(v.found, Problem{Key: key, Value: value, Message: message, Fix: fix})
}

func (v *validator) required(key, value string, f form) {
	if value == "" {
		v.add(key, "", "is missing", f.fix)
	}
	v.optional(key, value, f)
}

func (v *validator) optional(key, value string, f form) {
	if value != "" && !f.pattern.MatchString(value) {
		v.add(key, value, "is not "+f.noun, f.fix)
	}
}

// list checks each value, and that none is given twice.
func (v *validator) list(key string, values []string, check func(key, value string)) {
	seen := map[string]bool{}
	for i, value := range values {
		if seen[value] {
			v.add(item(key, i), value, "is listed twice", "remove one")
			continue
		}
		seen[value] = true
		check(item(key, i), value)
	}
}

func (v *validator) listOf(key string, values []string, f form) {
	v.list(key, values, func(key, value string) { v.required(key, value, f) })
}

func (v *validator) oneOf(key, value string, choices ...string) {
	if slices.Contains(choices, value) {
		return
	}
	message, fix := "is not a choice", "use one of "+strings.Join(choices, ", ")
	if value == "" {
		message = "is missing"
	} else if near := nearest(value, choices); near != "" {
		fix = "did you mean " + near + "?"
	}
	v.add(key, value, message, fix)
}

func (v *validator) between(key string, value, low, high int) {
	message := "is out of range"
	if value < 0 {
		message = "is negative"
	}
	if value < low || value > high {
		v.add(key, strconv.Itoa(value), message, fmt.Sprintf("use a number from %d to %d", low, high))
	}
}

func (v *validator) duration(key string, d Duration) {
	if d < 0 {
		v.add(key, d.String(), "is negative", "write it like 90m, 3h or 1d")
	}
}

func (v *validator) tags(at string, tags map[string]string) {
	if len(tags) > maxTags {
		v.add(at, "", fmt.Sprintf("has %d entries", len(tags)), fmt.Sprintf("keep to %d, as AWS allows 50 and the stack adds its own", maxTags))
	}
	const allowed = "use letters, digits, spaces and _ . : / = + - @"
	spelling := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		key, value := at+"."+name, tags[name]
		twin := spelling[strings.ToLower(name)]
		spelling[strings.ToLower(name)] = name
		switch {
		case twin != "":
			v.add(key, "", "differs from "+printable(twin)+" only in case, which IAM ignores", "remove one of the two")
		case tagkey.Reserved(name):
			v.add(key, "", "is a tag that AWS, Kubernetes or efastack sets, and that a destroy reads to find a resource's owner",
				"choose another name")
		case name == "" || utf8.RuneCountInString(name) > 128:
			v.add(key, "", "is not a tag's name", "use 1 to 128 characters")
		case !tagText.MatchString(name):
			v.add(key, "", "has a character that IAM and EKS refuse in a tag", allowed)
		case utf8.RuneCountInString(value) > 256:
			v.add(key, value, "is too long for a tag", "use at most 256 characters")
		case !tagText.MatchString(value):
			v.add(key, value, "has a character that IAM and EKS refuse in a tag", allowed)
		}
	}
}

func (v *validator) vpc(vpc VPC) {
	if vpc.ID == "" {
		if _, err := parseVPCRange(vpc.CIDR); err != nil {
			v.add("vpc.cidr", vpc.CIDR, err.Error(), fmt.Sprintf("use a /%d to a /%d, like %s", largestVPC, smallestVPC, defaultCIDR))
		}
		if len(vpc.Subnets) > 0 {
			v.add("vpc.id", "", "is missing", "name the VPC that vpc.subnets are in")
		}
		return
	}
	if vpc.CIDR != "" {
		v.add("vpc.cidr", vpc.CIDR, "is for a new VPC, but vpc.id names an existing one", "remove one of the two")
	}
	if len(vpc.Subnets) < 2 {
		v.add("vpc.subnets", "", "has fewer than the two subnets that EKS needs", "list a private subnet in each of two or more zones")
	}
}

func (v *validator) cluster(c Cluster) {
	if !c.Taint.Enabled() {
		v.add("cluster.taint", "false", "has no effect, as only nodes in an existing cluster get that taint", "remove it, or set cluster.name")
	}
	v.oneOf("cluster.endpointAccess", string(c.EndpointAccess), endpointChoices...)
	v.list("cluster.logs", c.Logs, func(key, log string) { v.oneOf(key, log, logTypes...) })
	v.listOf("cluster.adminRoles", c.AdminRoles, roleForm)
	v.optional("cluster.servicePrincipal", c.ServicePrincipal, principalForm)
	v.list("cluster.allowedCidrs", c.AllowedCIDRs, func(key, cidr string) {
		switch p, err := netip.ParsePrefix(cidr); {
		case err != nil || p != p.Masked() || !p.Addr().Is4():
			v.add(key, cidr, "is not an IPv4 range", "write its first address and its length, with /32 for one address")
		case slices.ContainsFunc(unroutable, func(r netip.Prefix) bool { return r.Bits() <= p.Bits() && r.Contains(p.Addr()) }):
			v.add(key, cidr, "is a private or reserved range, which EKS refuses", "give the public address that you call from")
		}
	})
	if len(c.AllowedCIDRs) > 0 {
		switch c.EndpointAccess {
		case EndpointPrivate:
			v.add("cluster.allowedCidrs", "", "limits the public endpoint, which endpointAccess turns off", "remove one of the two")
		case EndpointPublic:
			if !slices.Contains(c.AllowedCIDRs, "0.0.0.0/0") {
				v.add("cluster.endpointAccess", string(c.EndpointAccess),
					"sends the nodes to the public endpoint, where allowedCidrs would shut them out", "use both")
			}
		}
	}
	v.optional("cluster.secretsKmsKey", c.SecretsKMSKey, kmsKeyForm)
	v.addons(c.Addons)
}

func (v *validator) eksEndpoint(endpoint string) {
	u, err := url.Parse(endpoint)
	isEndpoint := err == nil && u.Host != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http")
	// It is recorded in a tag, so it must be a valid tag value.
	if endpoint != "" && (!isEndpoint || !tagText.MatchString(endpoint)) {
		v.add("cluster.eksEndpoint", endpoint, "is not an endpoint's URL", "write it like https://eks.us-west-2.amazonaws.com")
	}
}

// unroutable is RFC 1918's ranges and RFC 5737's.
var unroutable = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("203.0.113.0/24"),
}

var endpointChoices = []string{string(EndpointBoth), string(EndpointPublic), string(EndpointPrivate)}

func item(key string, i int) string { return key + "[" + strconv.Itoa(i) + "]" }

// nearest returns the choice that word is most likely a typo of, or "".
func nearest(word string, choices []string) string {
	word = strings.ToLower(shorten(word))
	best, least := "", max(2, len(word)/3)+1
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(choice)); d < least {
			best, least = choice, d
		}
	}
	return best
}
