package driver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/blang/semver"

	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/proc"
	"github.com/efastack/efastack/internal/proc/lockowner"
)

// minPulumi is the first CLI that can destroy an inline program's stack.
var minPulumi = semver.MustParse("3.181.0")

// How long an interrupted pulumi may take to record what is in flight, before it is killed. The AWS
// provider cancels nothing, and a cluster's creation is its longest step.
const (
	fullGrace  = 20 * time.Minute
	shortGrace = 30 * time.Second
)

// command runs the pulumi CLI for the Automation API. The API's own runner passes on all of the
// process's environment, and kills pulumi ten seconds after an interrupt, with the stack still locked.
type command struct {
	path    string
	env     awsconfig.Env
	version semver.Version
	grace   time.Duration
	// killed says that a signal killed a pulumi that we started, so the owner of its lock is known to be dead.
	killed atomic.Bool
}

func findPulumi(ctx context.Context, env awsconfig.Env) (*command, error) {
	const fix = "install it from https://www.pulumi.com/docs/install/"
	c := &command{env: env, grace: fullGrace}
	var err error
	if c.path, err = proc.LookPath("pulumi", env.Get("PATH")); err != nil {
		return nil, errors.New("no pulumi on PATH: " + fix + ", or try `efastack demo`, which brings its own")
	}
	stdout, stderr, _, err := c.Run(ctx, "", nil, nil, nil, nil, "version")
	if err == nil {
		c.version, err = semver.ParseTolerant(strings.TrimSpace(stdout))
	}
	if err != nil {
		return nil, fmt.Errorf("%s did not tell its version (%w): %s", c.path, err, strings.TrimSpace(stderr))
	}
	if c.version.LT(minPulumi) {
		return nil, fmt.Errorf("%s is version %s, and efastack needs %s or later: %s", c.path, c.version, minPulumi, fix)
	}
	return c, nil
}

func (c *command) Version() semver.Version { return c.version }

func (c *command) Run(
	ctx context.Context, dir string, stdin io.Reader, out, errOut []io.Writer, env []string, args ...string,
) (string, string, int, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.path, append([]string{"--non-interactive"}, args...)...)
	cmd.Dir, cmd.Stdin = filepath.Clean(dir), stdin
	cmd.Stdout, cmd.Stderr = io.MultiWriter(append(out, &stdout)...), io.MultiWriter(append(errOut, &stderr)...)
	cmd.Env = append(append(c.env.Environ(), env...), "PULUMI_AUTOMATION_API=true", "PULUMI_SKIP_UPDATE_CHECK=true")
	// The AWS provider builds its whole schema as it starts, while the nodes bill. Fewer collections shorten that.
	cmd.Env = append(cmd.Env, "GOGC="+cmp.Or(c.env.Get("GOGC"), "400"))
	// A second interrupt makes pulumi drop everything, so the terminal's must not reach it too.
	proc.Detach(cmd)
	cmd.Cancel, cmd.WaitDelay = func() error { return proc.Interrupt(cmd.Process) }, c.grace
	err := cmd.Start()
	if err == nil {
		done := lockowner.Track(cmd.Process.Pid)
		err = cmd.Wait()
		done(err == nil)
	}
	if cmd.ProcessState != nil && !cmd.ProcessState.Exited() {
		c.killed.Store(true)
	}
	return stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), err
}
