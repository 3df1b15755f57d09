package limit

import (
	"slices"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func TestLiftSparesTheBanThatTookItsSlot(t *testing.T) {
	store := Store(new(service.State).Words(BansMap))
	params := newBanParams(verdict.Label{Rule: "r", Verdict: verdict.Drop}, &BanSpec{For: time.Second, Prefixes: Prefixes{32, 64}})
	source := func(address uint32) key { return readKey(IPv4, address, nil) }
	setOf := func(address uint32) slot { return mainBans.region().locate(store.hash(params.id, source(address))) }
	const first, later = 1, uint64(2 * time.Second)
	second := uint32(first + 1)
	for setOf(second) != setOf(first) {
		second++
	}

	store.impose(&params, source(first), 0)
	listed := slices.Collect(store.Bans(0))
	store.impose(&params, source(second), later)
	listed[0].Lift()
	if !store.banned(&params, source(second), later) {
		t.Error("lifting an old ban lifted a new one")
	}
	slices.Collect(store.Bans(later))[0].Lift()
	if store.banned(&params, source(second), later) {
		t.Error("the new ban cannot be lifted")
	}
}
