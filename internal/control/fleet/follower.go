package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// A Host is the server on which a Follower puts revisions in force. State and Traffic are called while the other methods run.
type Host interface {
	State() HostState
	// Traffic counts from any start, and may fall when the policy changes.
	Traffic() (Traffic, error)
	// Contents are the files of the revisions that it has, which need not be fetched.
	Contents(context.Context) map[bundle.Digest][]byte
	// Adopt puts a revision in force. Unless the host runs it as a canary, it becomes the last good one.
	Adopt(ctx context.Context, b *bundle.Bundle, canary bool) error
	// EndCanary goes back to the last good revision.
	EndCanary(context.Context) error
	// SetEntries replaces all that the fleet has added to sets.
	SetEntries(context.Context, overlay.Entries) error
	// SetRules replaces all the rules that the fleet has added, and says why it leaves out any.
	SetRules(context.Context, []Rule) (leftOut []error, err error)
}

// ErrNotNow is from a Host that cannot take any revision at present.
var ErrNotNow = errors.New("no interface can take a revision now")

// HostState is what a Host runs now.
type HostState struct {
	// Revision is the last that it has adopted, or zero.
	Revision bundle.Revision
	// Canary is set if it adopted that revision as a canary.
	Canary   bool
	Mode     Mode
	Problems []string
}

func (s HostState) equal(other HostState) bool {
	return s.Revision == other.Revision && s.Mode == other.Mode && slices.Equal(s.Problems, other.Problems)
}

// A Follower keeps a host on the newest good revision of a group.
//
// It has three goroutines: one copies the plan from etcd, one brings the host in line with that copy, and one reports.
// So a slow load delays no heartbeat, a refused report holds up no revision, and a revision that is already superseded is skipped.
type Follower struct {
	Access      Access
	Group, Node string
	// Kernel and Release are only reported.
	Kernel, Release string
	Log             *slog.Logger

	host     Host
	instance string
	// meter belongs to the reporter, and outlasts its connection.
	meter meter
	// Each channel holds one signal, so that a sender never waits.
	planChanged, hostChanged chan struct{}

	lock sync.Mutex // guards the fields below
	// connection is nil while etcd is out of reach, and plan until it has first been reached.
	connection     *Group
	plan           *plan
	entriesChanged bool
	rulesChanged   bool
	lastContact    time.Time
	failures       []Failure
	problems       []string
}

// Run returns when the context ends.
func (f *Follower) Run(ctx context.Context, host Host) {
	f.host, f.instance = host, rand.Text()
	f.planChanged, f.hostChanged = make(chan struct{}, 1), make(chan struct{}, 1)
	var running sync.WaitGroup
	running.Go(func() { f.stayConnected(ctx) })
	newReconciler(f).run(ctx)
	running.Wait()
}

// Health is for metrics.
type Health struct {
	Connected bool
	// Failing is set while the node cannot run the revision that it should.
	Failing bool
}

// Health may be called from any goroutine.
func (f *Follower) Health() Health {
	f.lock.Lock()
	defer f.lock.Unlock()
	return Health{f.connection != nil, len(f.failures) > 0}
}

// RetryRules gives the host the group's rules again, after a change that its State does not show. Any goroutine may call it.
func (f *Follower) RetryRules() { f.locked(func() { f.rulesChanged = true }) }

func (f *Follower) locked(body func()) {
	f.lock.Lock()
	defer f.lock.Unlock()
	body()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// An errorLog logs an error once, however often it recurs in a row.
type errorLog struct{ last string }

func (l *errorLog) note(log *slog.Logger, message string, err error) {
	if err == nil {
		l.last = ""
	} else if text := err.Error(); text != l.last {
		l.last = text
		log.Error(message, "error", err)
	}
}
