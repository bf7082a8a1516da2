//go:build unix

package main

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	bodySize  = 2400
	largeSize = 64 << 20
)

// A rig is a folder with atmost in it, and an nginx that serves from it.
// Its methods panic on failure, which try turns into an error.
type rig struct {
	dir     string
	nginx   string // its URL
	secure  string // and the one for HTTP/2 with TLS
	server  *exec.Cmd
	discard bool // standard output, instead of writing it to a file
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func (r *rig) try(fn func(*rig)) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	r.discard = false
	fn(r)
	return nil
}

const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 1024; }
http {
	access_log off; keepalive_requests 100000000; open_file_cache max=10;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.2 TLSv1.3;
	server { listen %s; listen %s ssl http2; root .; location = /5g { sendfile on; } location = /empty { return 204; } }
}`

func newRig() (*rig, error) {
	r := &rig{}
	return r, r.try(func(r *rig) {
		r.dir = must(os.MkdirTemp("", "atmost-bench-"))
		build := exec.Command("go", "build", "-o", r.path("atmost"), "./cmd/atmost")
		build.Dir = strings.TrimSpace(string(must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/atmost/atmost").Output())))
		build.Stderr = os.Stderr
		check(build.Run())

		page := bytes.Repeat([]byte(`{"id": 12345, "name": "an item", "tags": ["one", "two"]}`+"\n"), bodySize)
		check(os.WriteFile(r.path("2k"), page[:bodySize], 0o600))
		check(os.WriteFile(r.path("5g"), nil, 0o600))
		check(os.Truncate(r.path("5g"), 5e9))

		check(os.WriteFile(r.path("large"), nil, 0o600))
		check(os.Truncate(r.path("large"), largeSize))
		r.writeCertificate()

		plain, secure := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
		address := plain.Addr().String()
		r.secure = "https://" + secure.Addr().String()
		plain.Close()
		secure.Close()
		check(os.WriteFile(r.path("nginx.conf"), fmt.Appendf(nil, nginxConfig, address, secure.Addr()), 0o600))
		server := exec.Command("nginx", "-p", r.dir, "-c", "nginx.conf", "-e", "stderr")
		server.Stderr = os.Stderr
		check(server.Start())
		r.server, r.nginx = server, "http://"+address
		for tries := 0; ; tries++ {
			conn, err := net.Dial("tcp", address)
			if err == nil || tries == 200 {
				must(conn, err).Close()
				return
			}
			time.Sleep(25 * time.Millisecond)
		}
	})
}

func (r *rig) writeCertificate() {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	cert := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	for name, block := range map[string]*pem.Block{
		"cert.pem": {Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, cert, cert, key.Public(), key))},
		"key.pem":  {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))},
	} {
		check(os.WriteFile(r.path(name), pem.EncodeToMemory(block), 0o600))
	}
}

func (r *rig) close() {
	if r.server != nil {
		_ = r.server.Process.Kill()
		_ = r.server.Wait()
	}
	os.RemoveAll(r.dir)
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

// list writes n lines, each made of base and its number, and returns the file's path.
func (r *rig) list(format, base string, n int) string {
	f := must(os.CreateTemp(r.dir, "list"))
	w := bufio.NewWriter(f)
	for i := range n {
		fmt.Fprintf(w, format, base, i)
	}
	check(w.Flush())
	check(f.Close())
	return f.Name()
}

type usage struct {
	wall, cpu time.Duration
	megabytes float64 // the peak of resident memory
	stderr    string
}

func (r *rig) run(name string, args ...string) usage {
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = r.dir, &stderr, append(os.Environ(), "no_proxy=*")
	if !r.discard {
		_ = os.Remove(r.path("stdout")) // ext4 flushes a file that was truncated, when it is closed
		out := must(os.Create(r.path("stdout")))
		defer out.Close()
		cmd.Stdout = out
	}
	start := time.Now()
	if err := cmd.Run(); err != nil {
		panic(fmt.Errorf("%v: %w\n%s", cmd, err, &stderr))
	}
	peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return usage{time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), peak / 1e6, stderr.String()}
}

// fetch runs atmost fetch, which must report n items as ok.
func (r *rig) fetch(n int, args ...string) usage {
	u := r.run(r.path("atmost"), append([]string{"fetch"}, args...)...)
	if !strings.HasPrefix(strings.ReplaceAll(u.stderr, ",", ""), fmt.Sprintf("atmost: %d ok", n)) {
		panic(fmt.Errorf("want %d ok: %s", n, u.stderr))
	}
	return u
}
