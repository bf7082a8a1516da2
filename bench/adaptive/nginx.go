package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// An nginx stands in front of a server and enforces its limit.
type nginx struct {
	url, dir string
	cmd      *exec.Cmd
}

const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log /dev/null;
events { worker_connections 1024; }
http {
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	log_format status $status;
	access_log access.log status;
	limit_conn_zone $binary_remote_addr zone=conn:1m;
	limit_req_zone $binary_remote_addr zone=req:1m rate=%.0fr/s;
	server { listen %s; location / { %s proxy_pass %s; } }
}`

func startNginx(parent string, r row, upstream string) (*nginx, error) {
	dir, err := os.MkdirTemp(parent, "nginx")
	if err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	addr := free.Addr().String()
	_ = free.Close()
	config := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, max(r.rate, 1), addr, r.nginx, upstream), 0o600); err != nil {
		return nil, err
	}
	binary, _ := exec.LookPath("nginx")
	n := &nginx{"http://" + addr, dir, exec.Command(cmp.Or(binary, "/usr/sbin/nginx"), "-p", dir, "-c", config)}
	n.cmd.Stderr = os.Stderr
	if err := n.cmd.Start(); err != nil {
		return nil, err
	}
	for range 500 {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return n, conn.Close()
		}
		time.Sleep(10 * ms)
	}
	n.stop()
	return nil, fmt.Errorf("nginx does not listen on %s", addr)
}

func (n *nginx) refusals() (int, error) {
	statuses, err := os.ReadFile(filepath.Join(n.dir, "access.log"))
	return bytes.Count(statuses, []byte("503\n")), err
}

func (n *nginx) stop() {
	_ = n.cmd.Process.Kill()
	_ = n.cmd.Wait()
}
