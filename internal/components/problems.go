package components

import (
	"errors"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/spec"
)

// inputNames turns the keys of efastack.yaml into the components' inputs. The rest have the same names.
var inputNames = strings.NewReplacer(
	"cluster.name", "clusterName", "cluster.taint", "stackTaint", "vpc.subnets", "subnets", "vpc.excludeZones", "excludeZones",
	"cleanup.timeout", "drainTimeout", "iam.permissionsBoundary", "permissionsBoundary", "nodeGroups[0].", "", "nodeGroups[0]", "",
	"set ttl, so that it ends even if the stack is forgotten", "destroy the group when you are done", // A component has no ttl.
)

// rewordingLog does for warnings what underInputNames does for errors.
type rewordingLog struct{ pulumi.Log }

func (l rewordingLog) Warn(message string, args *pulumi.LogArgs) error {
	return l.Log.Warn(inputNames.Replace(message), args)
}

// underInputNames rewords the problems in err, so that they name what the user wrote.
func underInputNames(err error) error {
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		for i := range problems {
			p := &problems[i]
			p.File, p.Line = "", 0
			p.Key, p.Message, p.Fix = inputNames.Replace(p.Key), inputNames.Replace(p.Message), inputNames.Replace(p.Fix)
		}
	}
	return err
}
