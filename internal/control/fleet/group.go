package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	requestTime = 4 * time.Second
	// listTime is for the plan, which may be a few megabytes.
	listTime = 8 * time.Second
	// transferTime is for a request that carries chunks, over a link that may be flooded.
	transferTime = 30 * time.Second
	// electionTime is how long a request is repeated, which lets etcd choose a new leader.
	electionTime = 6 * time.Second
	// leaseTime is how long a lock, a canary or a status outlasts its process.
	leaseTime = 10 * time.Second
	// maxOperations is etcd's default limit on a transaction, less one for the stamp.
	maxOperations = 128 - 1
)

// A Group is a connection to the keys of the nodes that share a policy.
type Group struct {
	// Progress is called during slow work. Warn is called for a problem that does not stop the work.
	Progress func(what string, done, total int64)
	Warn     func(format string, args ...any)

	name   string
	where  string
	client *etcd.Client
}

// Connect takes an Access and a name that have been checked. It may succeed while etcd is down.
func Connect(ctx context.Context, access Access, name string) (*Group, error) {
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 200*time.Millisecond, 3*time.Second
	config := etcd.Config{
		Endpoints: access.Endpoints, Logger: zap.NewNop(), MaxUnaryRetries: 3,
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: requestTime,
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(failFast),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: requestTime}),
		},
	}
	password, err := access.password()
	if err != nil {
		return nil, err
	}
	if config.TLS, err = access.tls(); err != nil {
		return nil, err
	}
	user := &login{user: access.User, password: password}
	if access.User != "" {
		config.DialOptions = append(config.DialOptions, grpc.WithPerRPCCredentials(user), grpc.WithChainUnaryInterceptor(user.renew))
	}
	g := &Group{
		Progress: func(string, int64, int64) {}, Warn: func(string, ...any) {},
		name: name, where: strings.Join(access.Endpoints, ","),
	}
	if g.client, err = etcd.New(config); err != nil {
		return nil, etcdError{g.where, err}
	}
	if access.User == "" {
		return g, nil
	}
	if err := g.try(ctx, requestTime, func(ctx context.Context) error { return user.logIn(ctx, g.client.ActiveConnection()) }); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// failFast reports why there is no connection, such as a bad certificate. The client would wait, and report only a timeout.
func failFast(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return invoke(ctx, method, request, reply, conn, append(options, grpc.WaitForReady(false))...)
}

// Close ends the connection.
func (g *Group) Close() { _ = g.client.Close() } // it fails only if it is closed

// An etcdError is a failure to talk to etcd, and says nothing of what is stored there.
type etcdError struct {
	where string
	cause error
}

func (e etcdError) Unwrap() error { return e.cause }

func (e etcdError) Error() string {
	text := strings.TrimPrefix(status.Convert(e.cause).Message(), "etcdserver: ")
	if _, inner, found := strings.Cut(text, `desc = "`); found {
		text = strings.TrimPrefix(strings.TrimSuffix(inner, `"`), "transport: ")
	}
	switch {
	case errors.Is(e.cause, context.DeadlineExceeded) || strings.HasSuffix(text, net.ErrClosed.Error()):
		text = "no answer in time"
	case strings.Contains(text, "handshake failed: EOF") || strings.Contains(text, "server preface") && !strings.Contains(text, "tls: "):
		text += ": check the port, and whether it speaks http or https"
	case errors.Is(e.cause, rpctypes.ErrNoSpace):
		text += ": compact and defragment it, then run `etcdctl alarm disarm`"
	case errors.Is(e.cause, rpctypes.ErrPermissionDenied):
		text += ": the user's roles do not allow this in this group"
	case errors.Is(e.cause, rpctypes.ErrUserEmpty):
		text += ": give --etcd-user or --etcd-cert"
	}
	return fmt.Sprintf("etcd at %s: %s", e.where, text)
}

// isTransient reports whether another attempt may succeed.
func isTransient(err error) bool {
	if strings.Contains(err.Error(), "tls: ") { // gRPC keeps only the text, and calls it unavailable
		return false
	}
	code := status.Code(err)
	if server, is := errors.AsType[rpctypes.EtcdError](err); is {
		code = server.Code()
	}
	return code == codes.Unavailable || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, rpctypes.ErrTooManyRequests)
}

// try repeats a request through the loss of a member or a leader. One that got no answer may have been carried out.
func (g *Group) try(ctx context.Context, limit time.Duration, request func(context.Context) error) error {
	const fewestAttempts, pause = 3, 200 * time.Millisecond
	for start, attempts := time.Now(), 1; ; attempts++ {
		attempt, cancel := context.WithTimeout(etcd.WithRequireLeader(ctx), limit)
		err := request(attempt)
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() == nil && (!isTransient(err) || attempts >= fewestAttempts && time.Since(start) > electionTime):
			return etcdError{g.where, err}
		case !retry.Sleep(ctx, pause):
			return context.Cause(ctx)
		}
	}
}

// transact may repeat the operations, so they must be idempotent.
func (g *Group) transact(ctx context.Context, limit time.Duration, conditions []etcd.Cmp, ops ...etcd.Op) (response *etcd.TxnResponse, err error) {
	err = g.try(ctx, limit, func(ctx context.Context) (err error) {
		response, err = g.client.Txn(ctx).If(conditions...).Then(ops...).Commit()
		return err
	})
	return response, err
}

// An item is a key of the group with its value.
type item struct {
	path  string
	value []byte
	// written is etcd's own revision at the last write.
	written int64
}

// read returns what the gets find in one snapshot, and etcd's own revision of that snapshot.
func (g *Group) read(ctx context.Context, limit time.Duration, gets ...etcd.Op) (items []item, snapshot int64, err error) {
	response, err := g.transact(ctx, limit, nil, gets...)
	if err != nil {
		return nil, 0, err
	}
	for _, found := range response.Responses {
		for _, kv := range found.GetResponseRange().GetKvs() {
			items = append(items, item{g.path(kv.Key), kv.Value, kv.ModRevision})
		}
	}
	return items, response.Header.Revision, nil
}

func (g *Group) all(prefix string, options ...etcd.OpOption) etcd.Op {
	return etcd.OpGet(g.key(prefix), append(options, etcd.WithPrefix())...)
}

func (g *Group) grant(ctx context.Context, life time.Duration) (id etcd.LeaseID, err error) {
	err = g.try(ctx, requestTime, func(ctx context.Context) error {
		granted, err := g.client.Grant(ctx, int64(life/time.Second))
		if err == nil {
			id = granted.ID
		}
		return err
	})
	return id, err
}

// newLease returns a lease that is renewed until it is released, or the connection is closed.
func (g *Group) newLease(ctx context.Context) (*concurrency.Session, error) {
	id, err := g.grant(ctx, leaseTime)
	if err != nil {
		return nil, err
	}
	return concurrency.NewSession(g.client, concurrency.WithLease(id), concurrency.WithContext(etcd.WithRequireLeader(g.client.Ctx())))
}

// release removes the keys of a lease now or, if etcd does not answer at once, when the lease runs out.
func (g *Group) release(lease *concurrency.Session) {
	lease.Orphan()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = g.client.Revoke(ctx, lease.Lease())
}
