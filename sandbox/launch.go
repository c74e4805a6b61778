package sandbox

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const maxUserData = 16 << 10

type launchData = ec2types.ResponseLaunchTemplateData

// launchPlan is a launch whose parameters are valid. Whether there is room for it is found when it is tried.
type launchPlan struct {
	data           launchData
	subnet         *subnet
	instanceType   *instanceType
	image          *image
	profile        *instanceProfile
	placementGroup *placementGroup
	reservation    *reservation
	market         ec2types.MarketType
	userData       []byte
	specs          []interfaceSpec
	groups         [][]*securityGroup // for each of specs
}

func decodeUserData(encoded *string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(val(encoded))
	if err != nil {
		return nil, fail("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.")
	}
	if len(data) > maxUserData {
		return nil, fail("InvalidUserData.Malformed", "User data is limited to %d bytes.", maxUserData)
	}
	return data, nil
}

// planLaunch checks what a dry run of RunInstances checks.
func (r *region) planLaunch(data launchData, s *subnet) (p *launchPlan, err error) {
	p = &launchPlan{data: data, subnet: s, market: val(data.InstanceMarketOptions).MarketType}
	if p.instanceType, err = r.instanceTypeNamed(data.InstanceType); err != nil {
		return nil, err
	}
	if p.image, err = images.get(r, val(data.ImageId)); err != nil {
		return nil, err
	}
	if t := p.instanceType; t.Arch != p.image.arch {
		return nil, fail("InvalidParameterValue",
			"The architecture '%s' of the specified instance type does not match the architecture '%s' of the specified AMI.",
			t.Arch, p.image.arch)
	}
	if p.userData, err = decodeUserData(data.UserData); err != nil {
		return nil, err
	}
	if asked := val(data.IamInstanceProfile); val(asked.Name)+val(asked.Arn) != "" {
		name := cmp.Or(val(asked.Name), val(asked.Arn))
		var ok bool
		if p.profile, ok = instanceProfiles.find(r, name[strings.LastIndex(name, "/")+1:]); !ok {
			return nil, fail("InvalidParameterValue", "Value (%s) for parameter iamInstanceProfile is invalid. Invalid IAM Instance Profile name", name)
		}
	}
	for _, step := range []func(*launchPlan) error{r.planInterfaces, r.planPlacement, r.planMarket} {
		if err := step(p); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (r *region) planInterfaces(p *launchPlan) error {
	switch p.specs = p.data.NetworkInterfaces; {
	case len(p.specs) == 0:
		p.specs = []interfaceSpec{{Groups: p.data.SecurityGroupIds, DeleteOnTermination: new(true)}}
	case len(p.data.SecurityGroupIds) > 0:
		return fail("InvalidParameterCombination", "Network interfaces and an instance-level security groups may not be specified on the same request")
	}
	for _, spec := range p.specs {
		groups, err := r.groupsIn(p.subnet, spec.Groups)
		if err != nil {
			return err
		}
		p.groups = append(p.groups, groups)
	}
	return p.instanceType.checkLayout(p.specs)
}

func (r *region) planPlacement(p *launchPlan) (err error) {
	switch name, id := val(val(p.data.Placement).GroupName), val(val(p.data.Placement).GroupId); {
	case name != "" && id != "":
		return fail("InvalidParameterCombination", "A placement group's name and ID may not be specified on the same request.")
	case name != "":
		p.placementGroup, err = r.placementGroup(name)
	case id != "":
		p.placementGroup, err = placementGroups.get(r, id)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	if p.placementGroup.strategy == ec2types.PlacementStrategyCluster && !p.instanceType.ClusterPlacement {
		return fail("InvalidParameterCombination", "Cluster placement groups are not supported by the '%s' instance type.", p.instanceType.Type)
	}
	return nil
}

func (r *region) planMarket(p *launchPlan) (err error) {
	if class := cmp.Or(ec2types.UsageClassType(p.market), ec2types.UsageClassTypeOnDemand); !slices.Contains(p.instanceType.Usage, class) {
		return fail("Unsupported", "The instance type %s is not sold as %s.", p.instanceType.Type, class)
	}
	target := val(val(val(p.data.CapacityReservationSpecification).CapacityReservationTarget).CapacityReservationId)
	if target == "" {
		if p.market == ec2types.MarketTypeCapacityBlock {
			return fail("InvalidParameterCombination", "The market type capacity-block needs a Capacity Reservation ID as its target.")
		}
		return nil
	}
	if p.reservation, err = reservations.get(r, target); err != nil {
		return err
	}
	return p.reservation.fits(p)
}

// findRoom checks what depends on the moment, and returns the reservation that the instance would use, if any.
func (r *region) findRoom(p *launchPlan) (*reservation, error) {
	t, z := p.instanceType, p.subnet.zone
	if !t.offeredIn(z) {
		return nil, fail("Unsupported", "Your requested instance type (%s) is not supported in your requested Availability Zone (%s).", t.Type, z.name)
	}
	if g := p.placementGroup; g != nil && g.strategy == ec2types.PlacementStrategyCluster {
		if other, ok := instances.first(r, func(i *instance) bool { return i.blocks(g.id) && i.subnet.zone != z }); ok {
			return nil, fail("InvalidParameterValue", "The placement group '%s' is in Availability Zone %s.", g.name, other.subnet.zone.name)
		}
	}
	addressed := slices.DeleteFunc(slices.Clone(p.specs), func(s interfaceSpec) bool { return val(s.InterfaceType) == typeEFAOnly })
	if err := p.subnet.room(len(addressed)); err != nil {
		return nil, err
	}
	if p.reservation != nil {
		return p.reservation, p.reservation.room(r)
	}
	if open, ok := reservations.first(r, func(res *reservation) bool { return res.open() && res.fits(p) == nil && res.room(r) == nil }); ok {
		return open, nil
	}
	if r.lacksCapacity(z) {
		return nil, failWith(http.StatusInternalServerError, "InsufficientInstanceCapacity",
			"We currently do not have sufficient %s capacity in the Availability Zone you requested (%s). "+
				"Our system will be working on provisioning additional capacity.", t.Type, z.name)
	}
	return nil, nil
}

func (p *launchPlan) tagsFor(resourceType ec2types.ResourceType) tags {
	all := tags{}
	for _, spec := range p.data.TagSpecifications {
		if spec.ResourceType == resourceType {
			all = all.with(fromEC2Tags(spec.Tags))
		}
	}
	return all
}

// launch starts one instance, with its ENIs.
func (r *region) launch(p *launchPlan) (*instance, error) {
	if err := r.checkMetadataTags(p, nil); err != nil {
		return nil, err
	}
	reserved, err := r.findRoom(p)
	if err != nil {
		return nil, err
	}
	i := instances.add(r, &instance{
		meta: meta{tags: p.tagsFor(ec2types.ResourceTypeInstance)}, launchPlan: p, reserved: reserved,
		state: ec2types.InstanceStateNamePending, protected: val(p.data.DisableApiTermination),
	})
	for n, spec := range p.specs {
		e, err := r.addENI(&eni{
			meta: meta{tags: p.tagsFor(ec2types.ResourceTypeNetworkInterface)}, subnet: p.subnet, groups: p.groups[n],
			description: val(spec.Description), interfaceType: val(spec.InterfaceType),
		})
		if err != nil {
			return nil, err
		}
		// AWS does not say what an unset DeleteOnTermination means here. False is the worse case.
		a := attachment{
			instance: i, card: val(spec.NetworkCardIndex), device: val(spec.DeviceIndex), deleteOnTermination: val(spec.DeleteOnTermination),
		}
		r.attach(e, a)
		if a.card == 0 && a.device == 0 {
			i.primary = e
		}
		if len(p.specs) == 1 && *cmp.Or(spec.AssociatePublicIpAddress, &p.subnet.mapPublicIP) {
			e.publicIP = r.newPublicIP()
		}
	}
	r.after(r.opts.Delays.Boot, func() { r.boot(i) })
	return i, nil
}
