// Package bundle freezes a policy with its files and its resolved names, so that it can be read again
// later or elsewhere with no disk and no DNS.
package bundle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// Format is the version of the stored form. Later releases must go on reading it.
const Format = 1

// A Digest is the SHA-256 of some content, in hexadecimal.
type Digest string

// DigestOf returns the digest of content.
func DigestOf(content []byte) Digest {
	sum := sha256.Sum256(content)
	return Digest(hex.EncodeToString(sum[:]))
}

// A Manifest is the small part of a bundle, which is stored as JSON. Contents are stored apart, by digest.
type Manifest struct {
	Format int `json:"format"`
	// Name is the policy's path where it was read. Only messages use it.
	Name   string `json:"name"`
	Policy Digest `json:"policy"`
	// Files are under the names that the policy gives them. See includeKey too.
	Files map[string]Digest       `json:"files,omitempty"`
	Hosts map[string][]netip.Addr `json:"hosts,omitempty"`
	// Feeds are under their IDs.
	Feeds map[string]Digest `json:"feeds,omitempty"`
	// Revision is zero unless the bundle came from a fleet.
	Revision Revision `json:"revision,omitzero"`
}

// A Revision identifies a bundle that was published to a fleet. The checksum differs between groups, and between
// two lives of etcd that reach the same number.
type Revision struct {
	Number   int64  `json:"number"`
	Checksum Digest `json:"checksum"`
}

// A Bundle is all that a policy was read from.
type Bundle struct {
	Manifest
	Contents map[Digest][]byte
}

// Freeze reads a policy as policy.Parse does, and keeps what that took.
func Freeze(ctx context.Context, name string, text []byte, options policy.Options) (*policy.Policy, *Bundle, error) {
	b := &Bundle{
		Manifest: Manifest{Format: Format, Name: name, Files: map[string]Digest{}, Hosts: map[string][]netip.Addr{}},
		Contents: map[Digest][]byte{},
	}
	b.Policy = b.add(text)
	resolve := options.Resolver
	if resolve == nil {
		resolve = expr.SystemResolver
	}
	readFile := options.ReadFile
	if readFile == nil {
		readFile = func(_, path string) ([]byte, error) { return source.ReadFile(path) }
	}
	include := options.Include
	if include == nil {
		include = func(_, path string) ([]policy.Included, error) { return policy.ReadIncluded(path, source.ReadFile) }
	}
	// Each is fetched once, so that two mentions cannot differ.
	options.Resolver = func(host string) (addresses []netip.Addr, err error) {
		if b.Hosts[host] == nil {
			b.Hosts[host], err = resolve(host)
		}
		return b.Hosts[host], err
	}
	options.ReadFile = func(name, path string) ([]byte, error) {
		if _, read := b.Files[name]; !read {
			content, err := readFile(name, path)
			if err != nil {
				return nil, err
			}
			b.Files[name] = b.add(content)
		}
		return b.Contents[b.Files[name]], nil
	}
	options.Include = func(pattern, path string) ([]policy.Included, error) {
		if _, read := b.Files[includeKey(pattern)]; read {
			return b.included(pattern, path)
		}
		files, err := include(pattern, path)
		if err != nil {
			return nil, err
		}
		packed, err := json.Marshal(files)
		b.Files[includeKey(pattern)] = b.add(packed)
		return files, err
	}
	if fetch := options.Fetch; fetch != nil {
		options.Fetch = func(f *policy.Feed) ([]byte, error) { // the loader asks once for each ID
			content, err := fetch(f)
			if err == nil {
				b.ReplaceFeed(f.ID(), content)
			}
			return content, err
		}
	}
	p, err := policy.Parse(ctx, name, text, options)
	if err != nil {
		return nil, nil, err
	}
	return p, b, nil
}

// includeKey is the name of all the files of an entry of `include`. They are stored as one, since thousands of small files
// would each cost a sync of the disk, and a line in every record.
func includeKey(pattern string) string { return "include: " + pattern }

func (b *Bundle) included(pattern, path string) (files []policy.Included, err error) {
	content, err := b.file(includeKey(pattern), path)
	if err == nil {
		err = json.Unmarshal(content, &files)
	}
	return files, err
}

func (b *Bundle) file(name, path string) ([]byte, error) {
	digest, bundled := b.Files[name]
	if !bundled {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errNotBundled}
	}
	return b.Contents[digest], nil
}

// ReplaceFeed leaves any other copy of the manifest as it is.
func (b *Bundle) ReplaceFeed(id string, content []byte) {
	feeds := map[string]Digest{}
	maps.Copy(feeds, b.Feeds)
	feeds[id], b.Feeds = b.add(content), feeds
}

func (b *Bundle) feed(f *policy.Feed) ([]byte, error) {
	digest, bundled := b.Feeds[f.ID()]
	if !bundled {
		return nil, errNotBundled
	}
	return b.Contents[digest], nil
}

func (b *Bundle) add(content []byte) Digest {
	digest := DigestOf(content)
	b.Contents[digest] = content
	return digest
}

// Assemble fetches a manifest's contents, and checks them.
func Assemble(m Manifest, fetch func(Digest) ([]byte, error)) (*Bundle, error) {
	if m.Format != Format {
		return nil, fmt.Errorf("the stored policy has format %d, and this release of Baleen knows only %d", m.Format, Format)
	}
	b := &Bundle{m, map[Digest][]byte{}}
	get := func(name string, digest Digest) error {
		if raw, err := hex.DecodeString(string(digest)); err != nil || len(raw) != sha256.Size {
			return fmt.Errorf("the stored copy of %s has no valid checksum", name)
		}
		if _, fetched := b.Contents[digest]; fetched {
			return nil
		}
		content, err := fetch(digest)
		if err != nil {
			return fmt.Errorf("the stored copy of %s: %w", name, err)
		}
		if b.add(content) != digest {
			return fmt.Errorf("the stored copy of %s does not match its checksum", name)
		}
		return nil
	}
	err := get(m.Name, m.Policy)
	for _, name := range slices.Sorted(maps.Keys(m.Files)) {
		if err == nil {
			err = get(name, m.Files[name])
		}
	}
	for _, digest := range m.Feeds {
		if err == nil {
			err = get("a feed", digest)
		}
	}
	return b, err
}

var errNotBundled = errors.New("it was not stored with the policy")

// Thaw is Parse for a policy that was accepted and stored, which no later limit on time may shut out.
func (b *Bundle) Thaw(ctx context.Context, options policy.Options) (*policy.Policy, error) {
	options.Stored = true
	return b.Parse(ctx, options)
}

// Parse reads the policy again. It opens no file and looks up no name, whatever the policy says.
func (b *Bundle) Parse(ctx context.Context, options policy.Options) (*policy.Policy, error) {
	options.Resolver = func(host string) ([]netip.Addr, error) {
		if b.Hosts[host] == nil {
			return nil, errNotBundled
		}
		return b.Hosts[host], nil
	}
	options.ReadFile, options.Include, options.Fetch = b.file, b.included, b.feed
	return policy.Parse(ctx, b.Name, b.Contents[b.Policy], options)
}
