package policy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/lang/namelist"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/patternfile"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A Feed is a list that is downloaded.
type Feed struct {
	// URL may hold a token, so only Origin may be shown.
	URL, Origin string
	// List is the name of the set or list that it fills.
	List    string
	Refresh time.Duration
	// MaxChange is the share by which a new copy may be smaller than the last, or the last smaller than the new.
	MaxChange float64

	kind    *listKind
	reading addrlist.Options
}

// ID stands for the URL and the choice of rows. Each choice has its own copy, since a download can be good for one and bad for another.
func (f *Feed) ID() string {
	sum := sha256.Sum256([]byte(f.URL + spellWhere(f.reading.Where)))
	return hex.EncodeToString(sum[:16])
}

// An Extent is how much a list holds. Only an address list has addresses.
type Extent struct {
	Entries float64 `json:"entries"`
	IPv4    float64 `json:"ipv4,omitempty"`
	IPv6    float64 `json:"ipv6,omitempty"`
}

// A listKind is a set, or a list of patterns or names.
type listKind struct {
	decode  decoder
	measure func(ctx context.Context, file *source.File, reading addrlist.Options) (Extent, error)
}

var (
	ofAddresses = &listKind{addrlist.Decode, measureAddresses}
	ofPatterns  = &listKind{decodeText, measurePatterns}
	ofNames     = &listKind{decodeText, measureNames}
)

// Measure refuses a copy that the policy would. Its error quotes nothing, since an error page may repeat the token.
func (f *Feed) Measure(ctx context.Context, content []byte) (extent Extent, err error) {
	file, err := f.kind.decode(f.Origin, content)
	if err == nil {
		extent, err = f.kind.measure(ctx, file, f.reading)
	}
	switch mistake, is := errors.AsType[*source.Diagnostic](err); {
	case is && mistake.File != f.Origin: // it is in the policy's `where`
		return extent, errors.New(mistake.Message)
	case is && mistake.Line > 0:
		return extent, fmt.Errorf("line %d of the download is not a valid entry", mistake.Line)
	case is:
		return extent, errors.New("the download is damaged, or is not such a list")
	case err == nil && extent.Entries == 0 && !f.reading.AllowEmpty:
		return extent, errors.New("the download has no entries")
	}
	return extent, err
}

func measureAddresses(ctx context.Context, file *source.File, reading addrlist.Options) (Extent, error) {
	summary, err := addrlist.Read(ctx, file, &addrlist.Builder{}, reading)
	if err != nil {
		return Extent{}, err
	}
	ipv6, _ := summary.IPv6.Float64()
	return Extent{float64(summary.Entries), float64(summary.IPv4), ipv6}, nil
}

func measurePatterns(ctx context.Context, file *source.File, _ addrlist.Options) (Extent, error) {
	var totals regex.Totals
	var tooMany *source.Fault
	list := patternfile.Parse(file, func(pattern regex.Pattern, _ source.Snippet) bool {
		tooMany = totals.Admit(pattern)
		return tooMany == nil && ctx.Err() == nil
	})
	switch {
	case tooMany != nil:
		return Extent{}, errors.New(tooMany.Message)
	case len(list.Mistakes) > 0:
		return Extent{}, list.Mistakes[0]
	}
	return Extent{Entries: float64(len(list.Patterns))}, ctx.Err()
}

func measureNames(_ context.Context, file *source.File, _ addrlist.Options) (extent Extent, _ error) {
	for entry := range namelist.Entries(file) {
		if _, fault := namelist.Parse(entry.Text); fault != nil {
			return extent, entry.Diagnose(fault)
		}
		extent.Entries++
	}
	return extent, nil
}

const (
	usualRefresh, longestRefresh = time.Hour, 30 * duration.Day
	usualMaxChange               = 0.5
)

// feed reads the keys that go with `url`, and gets the content. It needs the origin's reading.
func (l *loader) feed(o *origin, f fields, list string, kind *listKind) {
	const hint = "write https://HOST/PATH"
	text, ok := l.scalar(f["url"], hint)
	if !ok {
		return
	}
	u, err := url.Parse(text.Text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" {
		l.fail(faultAt(text, hint, "this is not a valid URL of HTTPS or HTTP"))
		return
	}
	if u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		l.warn(text, "use HTTPS", "with plain HTTP, anyone on the way can change this list")
	}
	mistakes := len(l.errs)
	feed := &Feed{
		URL: text.Text, Origin: u.Host, List: list, Refresh: l.refresh(f["refresh"]), MaxChange: l.maxChange(f["max_change"]),
		kind: kind, reading: o.reading,
	}
	o.path = text.Renamed("the feed from " + feed.Origin)
	if len(l.errs) > mistakes || l.shouldStop() {
		return
	}
	l.policy.Feeds = append(l.policy.Feeds, feed)
	fetch := func() ([]byte, error) {
		content, err := l.opts.Fetch(feed)
		if err != nil {
			err = faultAt(text, "", "cannot get %s: %v", o.path.Text, err)
		}
		return content, err
	}
	if o.file, err = l.readCounted(text, feed.ID(), o.path.Text, fetch, kind.decode); err != nil {
		l.fail(err)
	}
}

func (l *loader) refresh(p pair) time.Duration {
	if p.value == nil {
		return usualRefresh
	}
	pause := l.length(p, "the pause between downloads", longestRefresh, "write 30d or less")
	if pause > 0 && pause < time.Second {
		l.fail(faultAt(p.value.text, "write 1s or more", "this pause is too short"))
	}
	return pause
}

func (l *loader) maxChange(p pair) float64 {
	const hint = "write a share from 1% to 100%"
	if p.value == nil {
		return usualMaxChange
	}
	text, ok := l.scalar(p, hint)
	digits, hasSign := strings.CutSuffix(text.Text, "%")
	percent, err := strconv.Atoi(digits)
	if ok && (!hasSign || err != nil || percent < 1 || percent > 100) {
		l.fail(faultAt(text, hint, "%q is not a share", source.Abbreviate(text.Text)))
	}
	return float64(percent) / 100
}
