package fleet

import (
	"context"
	"errors"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// A login keeps a user's token fresh. etcd's client would, but sends the stale token along when it asks for
// a new one. etcd 3.4 refuses that, and the client then asks again without a pause.
type login struct {
	user, password string
	token          atomic.Pointer[string]
}

func (l *login) RequireTransportSecurity() bool { return false }

func (l *login) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	request, _ := credentials.RequestInfoFromContext(ctx)
	if token := l.token.Load(); token != nil && request.Method != pb.Auth_Authenticate_FullMethodName {
		return map[string]string{rpctypes.TokenFieldNameGRPC: *token}, nil
	}
	return nil, nil
}

// renew logs in when etcd asks for that, which it does before it carries out any of the request.
func (l *login) renew(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	why := rpctypes.Error(err)
	stale := errors.Is(why, rpctypes.ErrUserEmpty) || errors.Is(why, rpctypes.ErrInvalidAuthToken) || errors.Is(why, rpctypes.ErrAuthOldRevision)
	if !stale || method == pb.Auth_Authenticate_FullMethodName {
		return err
	}
	if err := l.logIn(ctx, conn); err != nil {
		return err
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

// logIn succeeds where etcd has no users yet, so that nodes can be given passwords first.
func (l *login) logIn(ctx context.Context, conn *grpc.ClientConn) error {
	response, err := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: l.user, Password: l.password})
	if errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
		l.token.Store(nil)
		return nil
	} else if err == nil {
		l.token.Store(&response.Token)
	}
	return err
}
