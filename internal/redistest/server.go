// Package redistest runs real Redis or Valkey servers on loopback, for tests
// and benchmarks. REDIS_SERVER names the program, if it is not to be the first
// of redis-server and valkey-server on the PATH.
package redistest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Patience is how long to wait for what should happen soon, on a loaded machine.
const Patience = 30 * time.Second

// A Server is a server process that keeps nothing on disk.
type Server struct {
	Addr   string
	Client *redis.Client // for the test's own use

	dir    string
	args   []string
	cmd    *exec.Cmd
	exited chan struct{}
}

func program() (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"))
	if err != nil && os.Getenv("REDIS_SERVER") == "" {
		if path, err = exec.LookPath("valkey-server"); err != nil {
			err = errors.New("neither redis-server nor valkey-server is on the PATH; `make test` installs one")
		}
	}
	return path, err
}

// Start runs a server until the test ends. Each of config is a line of
// redis.conf. Without the program it skips the test, or fails it if CI is true.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, nil, config)
}

func start(t testing.TB, args, config []string) *Server {
	t.Helper()
	if _, err := program(); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	s, err := launch(t.TempDir(), args, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Launch is Start for a program, which must call Close. dir holds the server's files.
func Launch(dir string) (*Server, error) { return launch(dir, nil, nil) }

func launch(dir string, args, config []string) (s *Server, err error) {
	for range 5 { // another process may take the port first
		port := freePort()
		s = &Server{Addr: "127.0.0.1:" + port, dir: dir, args: args}
		s.Client = redis.NewClient(&redis.Options{Addr: s.Addr, DialerRetries: 1})
		text := "bind 127.0.0.1\nport " + port + "\n" + strings.Join(config, "\n") + "\n"
		if args == nil {
			text += "save \"\"\n"
		}
		if err = os.WriteFile(filepath.Join(dir, "server.conf"), []byte(text), 0o600); err == nil {
			if err = s.Run(); err == nil {
				return s, nil
			}
		}
		s.Close()
	}
	return nil, err
}

// freePort avoids the ephemeral range, so that no client takes the port while
// its server restarts. A Cluster node also uses the port 10,000 higher.
func freePort() string {
	for {
		port := strconv.Itoa(12000 + rand.N(10000))
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			l.Close()
			return port
		}
	}
}

// Run starts the server, again after Kill, and waits until it answers.
func (s *Server) Run() error {
	path, err := program()
	if err != nil {
		return err
	}
	var log bytes.Buffer
	cmd, exited := exec.Command(path, append([]string{"server.conf"}, s.args...)...), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &log, &log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(exited)
	}()
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); {
		select {
		case <-exited:
			return fmt.Errorf("%s ended:\n%s", path, &log)
		case <-time.After(5 * time.Millisecond):
		}
		if conn, err := net.Dial("tcp", s.Addr); err == nil {
			conn.Close()
			if s.Info("server", "process_id") == strconv.Itoa(cmd.Process.Pid) {
				return nil
			}
		}
	}
	return fmt.Errorf("%s does not answer at %s", path, s.Addr)
}

// Kill ends the server at once, and so loses its data.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // it may have ended already
		<-s.exited
	}
}

// Close ends the server and its Client.
func (s *Server) Close() {
	s.Client.Close()
	s.Kill()
}

// URL returns the server's address as a redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Info returns one value of INFO, or "" if there is none.
func (s *Server) Info(section, name string) string {
	_, rest, _ := strings.Cut(s.Client.Info(context.Background(), section).Val(), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Scripts returns how many scripts the server has been asked to run.
func (s *Server) Scripts() (n int) {
	for _, command := range []string{"eval", "evalsha"} {
		var calls int
		_, _ = fmt.Sscanf(s.Info("commandstats", "cmdstat_"+command), "calls=%d", &calls) // absent until used
		n += calls
	}
	return n
}

// Eventually fails the test unless done returns true within Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
