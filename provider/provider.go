// Package provider holds efastack's own Pulumi resources, and serves them to the engine.
//
// They are resources rather than hooks because a resource's Delete needs only the state: plain
// `pulumi destroy` runs it, in dependency order, without running the program.
package provider

import "github.com/efastack/efastack/internal/framework"

// Name is the provider's package name in Pulumi.
const Name = "efastack"

var definition = framework.Provider{
	Name: Name, Parameterize: checkGuard,
	Kinds: map[string]framework.Handler{
		addonVersionType:    addonVersionKind,
		drainType:           drainKind,
		efaRulesType:        efaRulesKind,
		fabricType:          fabricKind,
		guestCheckType:      guestCheckKind,
		guestPluginsType:    guestPluginsKind,
		guardType:           guardKind,
		holdType:            holdKind,
		holdReleaseType:     holdReleaseKind,
		homeType:            homeKind,
		installerType:       installerKind,
		placementType:       placementKind,
		scalingTagsType:     scalingTagsKind,
		templateVersionType: templateVersionKind,
		watchType:           watchKind,
		zonePinType:         zonePinKind,
	},
}

// Definition is for efastack's own plugin, which adds the components to it. Its type is no part of the API.
func Definition() framework.Provider { return definition }

// Main serves the resources as a plugin that the engine has started. The command pulumi-resource-efastack also has
// the schema and the components that programs in other languages use.
func Main() error { return definition.Main() }

// Server is the provider inside another process. It serves one operation, since the engine
// cancels its providers at every exit.
type Server struct{ server *framework.Server }

// Serve listens on loopback. If env sets any AWS_ variable, the process's own are ignored.
func Serve(env map[string]string) (*Server, error) {
	server, err := definition.Serve(env)
	if err != nil {
		return nil, err
	}
	return &Server{server}, nil
}

// Address is the value of PULUMI_DEBUG_PROVIDERS that makes the engine use this server.
func (s *Server) Address() string { return s.server.Address() }

// Close stops the server. It returns the errors of its resources with their types, which do not
// survive the trip through the engine.
func (s *Server) Close() []error { return s.server.Close() }
