package redislimit

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrSetup marks an error that waiting will not cure: a wrong password, a missing
// right, a certificate that is untrusted or missing, TLS on one side only, a plain
// client of a Cluster, a database that does not exist, a server without scripts, or a key
// that holds other data. Until a limiter has been served once, its waiting tasks fail
// with it. Later it counts as an outage.
//
// Waiting tasks also fail with it if they need rules that an older process would ignore.
// The error names that process, and running tasks go on. While such rules are in force,
// an older process is told that "the key was not written by this version of atmost".
var ErrSetup = errors.New("wrong set-up")

// explain says which limit err is about, and marks it if it is an ErrSetup.
func (b *Backend) explain(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refused := slices.ContainsFunc([]string{"WRONGTYPE", "DB index", "unknown command"}, func(prefix string) bool {
		return redis.HasErrorPrefix(err, prefix)
	})
	_, moved := redis.IsMovedError(err)
	_, plain := b.client.(*redis.Client)
	switch {
	case errors.Is(err, ErrSetup):
	case moved && plain:
		err = fmt.Errorf("%w: the server is part of a Cluster, which needs a redis.ClusterClient: %w", ErrSetup, err)
	case untrusted || refused || isAlert(err) || redis.IsAuthError(err) || redis.IsPermissionError(err):
		err = fmt.Errorf("%w: %w", ErrSetup, err)
	}
	return fmt.Errorf("Redis limit %q: %w", b.name, err) //nolint:staticcheck // a proper name
}

// isAlert reports whether the server refused a TLS handshake, such as for want of a
// certificate. crypto/tls exports no type for that.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && op.Err.Error() != tls.AlertError(80).Error() // an internal error may pass
}

func (b *Backend) run(ctx context.Context, script *redis.Script, args ...any) *redis.Cmd {
	return b.call(ctx, func(ctx context.Context) *redis.Cmd { return script.Run(ctx, b.client, []string{b.key}, args...) })
}

// probeTime is how long a first call may be silent before a probe, and how long that may take.
const probeTime = 500 * time.Millisecond

// call is do. But TLS on one side only shows as silence or a closed connection, just as
// an outage does, so until the server has answered once, those lead to a probe.
func (b *Backend) call(ctx context.Context, do func(context.Context) *redis.Cmd) *redis.Cmd {
	if b.reached.Load() {
		return do(ctx)
	}
	o := b.endpoint()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	probe := func() {
		if err := probe(ctx, o); err != nil {
			cancel(fmt.Errorf("%w: %w", ErrSetup, err))
		}
	}
	if o != nil && o.TLSConfig != nil { // a plain server may wait for the end of the line
		defer time.AfterFunc(probeTime, probe).Stop()
	}
	cmd := do(ctx)
	if _, answered := errors.AsType[redis.Error](cmd.Err()); answered || cmd.Err() == nil {
		b.reached.Store(true)
		return cmd
	}
	if o != nil && ctx.Err() == nil && !errors.Is(cmd.Err(), redis.ErrClosed) {
		probe()
	}
	if cause := context.Cause(ctx); errors.Is(cause, ErrSetup) {
		cmd.SetErr(cause)
	}
	return cmd
}

// endpoint returns how the client reaches its first server, or nil if it does not say.
func (b *Backend) endpoint() *redis.Options {
	switch c := b.client.(type) {
	case *redis.Client:
		return c.Options()
	case *redis.ClusterClient:
		if o := c.Options(); len(o.Addrs) > 0 {
			return &redis.Options{Network: "tcp", Addr: o.Addrs[0], TLSConfig: o.TLSConfig, Dialer: o.Dialer}
		}
	}
	return nil
}

// probe returns an error only if the server shows that it is set up otherwise than o.
// It sends no password.
func probe(ctx context.Context, o *redis.Options) error {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	dial := o.Dialer
	if dial == nil || o.TLSConfig != nil {
		dial = new(net.Dialer).DialContext
	}
	try := func(talk func(net.Conn) error) error {
		conn, err := dial(ctx, o.Network, o.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		return talk(conn)
	}
	var first [1]byte
	read := func(conn net.Conn) error {
		_, err := io.ReadFull(conn, first[:])
		return err
	}

	if o.TLSConfig == nil {
		err := try(func(conn net.Conn) error { return tls.Client(conn, &tls.Config{ServerName: "redis"}).Handshake() })
		if _, certified := errors.AsType[*tls.CertificateVerificationError](err); certified || err == nil || isAlert(err) {
			return errors.New("the server speaks TLS, and the client does not (rediss://)")
		}
		return nil
	}
	err := try(func(conn net.Conn) error {
		_, _ = io.WriteString(conn, "PING\r\n") // the read fails too
		return read(conn)
	})
	if err == nil && (first[0] == '+' || first[0] == '-') {
		return errors.New("the client speaks TLS, and the server does not (redis://)")
	}
	// The refusal of a client's certificate is lost if the client writes before it reads.
	config := o.TLSConfig.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(o.Addr) // the handshake then fails, with no alert
	}
	if err := try(func(conn net.Conn) error { return read(tls.Client(conn, config)) }); isAlert(err) {
		return err
	}
	return nil
}
