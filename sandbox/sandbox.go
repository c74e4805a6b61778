// Package sandbox is a stateful, strict local AWS. It speaks the real wire protocols, so the AWS SDK and the
// Terraform and Pulumi AWS providers run against it unchanged.
//
// It models what makes an EKS cluster hard to destroy: the cluster security group, network interfaces that the
// VPC CNI leaks, slow detaches, DependencyViolation and throttling. An action, parameter or filter that it does
// not model is an error. It follows AWS's documents and has never been compared with a real account.
//
// A sandbox from [New] has no goroutine and no socket. Its state catches up with time.Now at each call, so it
// works inside testing/synctest.
package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

const (
	// DefaultAccount is the account that a new sandbox gives credentials for.
	DefaultAccount = "111122223333"

	defaultRegion = "us-west-2"
	// userKeyPrefix and an account ID make the access key of that account's administrator.
	userKeyPrefix = "SANDBOX"
	secretKey     = "sandbox"
)

// Sandbox is a local AWS, seen from one account and region. It is safe for concurrent use.
type Sandbox struct {
	world           *world
	account, region string
}

// world is all the state of a sandbox. mu guards all of it.
type world struct {
	mu       sync.Mutex
	opts     Options
	now      time.Time // the time of the call or event that is being served
	random   *rand.Rand
	events   eventQueue
	serial   int
	regions  []*region
	sessions map[string]identity // by access key
	hooks    []*Hook
	calls    []Call

	addedTypes []*instanceType

	url      string
	server   *http.Server
	kubeAPIs []*kubeAPI
}

// New returns a sandbox in memory. Reach it through [Sandbox.AWSConfig].
func New(opts Options) *Sandbox {
	w := &world{
		opts:     opts.withDefaults(),
		random:   rand.New(rand.NewPCG(opts.Seed, 0)),
		sessions: map[string]identity{},
		// Each has its own, so that nothing that is cached by endpoint passes from one sandbox to another.
		url: fmt.Sprintf("http://%x.sandbox.invalid", rand.Uint64()),
	}
	return &Sandbox{world: w, account: DefaultAccount, region: w.opts.Region}
}

// Start returns a sandbox that also listens on a loopback port, for other processes. Close it when done.
func Start(opts Options) (*Sandbox, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	s := New(opts)
	s.world.url = "http://" + listener.Addr().String()
	s.world.server = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.world.server.Serve(listener) }() // It ends with ErrServerClosed.
	return s, nil
}

// Close stops listening, drops open connections and ends the Kubernetes APIs. The state can still be read.
func (s *Sandbox) Close() error {
	if s.world.server == nil {
		return nil
	}
	defer s.world.closeEndpoints()
	return s.world.server.Close()
}

// URL is the endpoint of every service. Unless the sandbox came from [Start], it is a name that never resolves.
func (s *Sandbox) URL() string {
	return s.world.url
}

// In returns the same sandbox seen from another account (12 digits) or region. An empty argument stays as it is.
func (s *Sandbox) In(account, region string) *Sandbox {
	return &Sandbox{world: s.world, account: cmp.Or(account, s.account), region: cmp.Or(region, s.region)}
}

// AWSConfig configures SDK clients to call the sandbox in memory.
func (s *Sandbox) AWSConfig() aws.Config {
	return aws.Config{
		Region:       s.region,
		Credentials:  credentials.NewStaticCredentialsProvider(userKeyPrefix+s.account, secretKey, ""),
		BaseEndpoint: aws.String(s.URL()),
		HTTPClient:   memoryClient{s},
	}
}

// Env is the environment that points another process at the sandbox and away from the user's AWS files.
func (s *Sandbox) Env() map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL":            s.URL(),
		"AWS_ACCESS_KEY_ID":           userKeyPrefix + s.account,
		"AWS_SECRET_ACCESS_KEY":       secretKey,
		"AWS_REGION":                  s.region,
		"AWS_DEFAULT_REGION":          s.region, // the only one that boto3 and version 1 of the AWS CLI read
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
}

// Resource is something that exists in a sandbox.
type Resource struct {
	// Kind is EC2's resource type, such as "network-interface", or a name in that style.
	Kind            string
	ID              string
	Description     string
	Account, Region string
}

// String gives the kind, the ID and the description.
func (r Resource) String() string {
	if r.Description == "" {
		return r.Kind + " " + r.ID
	}
	return fmt.Sprintf("%s %s (%s)", r.Kind, r.ID, r.Description)
}

// Remaining lists what was created or leaked and still exists, in every account and region. It leaves out
// what AWS provides, what comes and goes with its parent, and what is terminated, deleted or failed.
func (s *Sandbox) Remaining() []Resource {
	defer s.world.enter()()
	var left []Resource
	for _, r := range s.world.regions {
		for kind, res := range r.everything() {
			if m := res.base(); !m.unlisted {
				left = append(left, Resource{kind, m.id, summarize(res), r.account, r.name})
			}
		}
	}
	return left
}

// enter locks the world and brings it up to the present. The result unlocks it.
func (w *world) enter() func() {
	w.mu.Lock()
	w.advance(time.Now())
	return w.mu.Unlock
}

// home is the region that s is seen from. The world must be locked.
func (s *Sandbox) home() *region {
	return s.world.region(s.account, s.region)
}

// memoryClient serves a request on the caller's goroutine.
type memoryClient struct{ handler http.Handler }

func (c memoryClient) Do(r *http.Request) (*http.Response, error) {
	if r.Context().Err() != nil {
		return nil, context.Cause(r.Context())
	}
	recorder := httptest.NewRecorder()
	c.handler.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}
