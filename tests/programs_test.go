package tests

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/efatest"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/proc"
)

var checkout, binDir string

func TestMain(m *testing.M) {
	var err error
	if checkout, err = filepath.Abs(".."); err == nil {
		binDir, err = os.MkdirTemp("", "efastack-tests")
	}
	if err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(binDir)
	os.Exit(code)
}

// build makes both commands, once for all tests.
var build = sync.OnceValue(func() error {
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", binDir, "./cmd/...")
	cmd.Dir = checkout
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// shell runs programs as a user would: in one folder, with one environment.
type shell struct {
	dir string
	env awsconfig.Env
}

// shellOf is an empty folder, with the cluster's AWS and Pulumi backend.
func shellOf(t *testing.T, c *efatest.Cluster) shell {
	return newShell(t, c.Env)
}

func newShell(t testing.TB, env map[string]string) shell {
	t.Helper()
	require.NoError(t, build())
	sh := shell{dir: t.TempDir()}
	return sh.with(env).with(map[string]string{"PATH": binDir + string(os.PathListSeparator) + awsconfig.Env(env).Get("PATH")})
}

func (sh shell) with(more map[string]string) shell {
	env := awsconfig.Env{}
	for _, layer := range []map[string]string{sh.env, more} {
		for key, value := range layer {
			env[key] = value
		}
	}
	return shell{dir: sh.dir, env: env}
}

// projectOf is shellOf, in a copy of the Pulumi project, so that tests share no Pulumi.NAME.yaml.
func projectOf(t *testing.T, c *efatest.Cluster) shell {
	t.Helper()
	sh := shellOf(t, c).with(map[string]string{"PULUMI_STACK": c.Stack})
	project, err := os.ReadFile(filepath.Join(checkout, "Pulumi.yaml"))
	require.NoError(t, err)
	sh.write(t, "Pulumi.yaml", strings.Replace(string(project), "./cmd/pulumi-resource-efastack", binDir, 1)+"\nmain: "+checkout+"\n")
	return sh
}

func (sh shell) write(t testing.TB, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(sh.dir, name), []byte(text), 0o600))
}

// job is a program that has been started.
type job struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

// result is how a program ended.
type result struct {
	code           int
	stdout, stderr string
}

func (r result) String() string { return r.stdout + r.stderr }

// start runs a program until it ends. If ctx does first, the program is interrupted.
func (sh shell) start(ctx context.Context, t testing.TB, argv ...string) *job {
	t.Helper()
	path, err := proc.LookPath(argv[0], sh.env.Get("PATH"))
	require.NoError(t, err)
	j := &job{cmd: exec.CommandContext(ctx, path, argv[1:]...)}
	j.cmd.Dir, j.cmd.Env, j.cmd.Stdout, j.cmd.Stderr = sh.dir, sh.env.Environ(), &j.stdout, &j.stderr
	proc.Detach(j.cmd)
	j.cmd.Cancel, j.cmd.WaitDelay = func() error { return proc.Interrupt(j.cmd.Process) }, 5*time.Minute
	require.NoError(t, j.cmd.Start())
	return j
}

func (j *job) wait() result {
	_ = j.cmd.Wait() // The exit code says it all.
	return result{code: j.cmd.ProcessState.ExitCode(), stdout: j.stdout.String(), stderr: j.stderr.String()}
}

func (sh shell) run(t testing.TB, argv ...string) result {
	t.Helper()
	return sh.start(t.Context(), t, argv...).wait()
}

// exits runs a program that must end with the given code.
func (sh shell) exits(t testing.TB, code int, argv ...string) result {
	t.Helper()
	r := sh.run(t, argv...)
	require.Equal(t, code, r.code, "%s\n%s", strings.Join(argv, " "), r)
	return r
}

func (sh shell) must(t testing.TB, argv ...string) result {
	t.Helper()
	return sh.exits(t, 0, argv...)
}
