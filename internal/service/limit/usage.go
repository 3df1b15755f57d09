package limit

import "sync/atomic"

// The most buckets and bans that the stores hold.
const (
	BucketSlots = bucketSets * setSlots
	BanSlots    = banSets * setSlots
)

// ActiveBuckets counts the buckets that are not full at a time in nanoseconds. A full one needs no slot.
func (s Store) ActiveBuckets(now uint64) int { return s.slotsInUse(bucketSets, now<<tickShift) }

// ActiveBans counts the slots of bans that have not ended, whether or not the policy still has their rule.
func (s Store) ActiveBans(now uint64) int { return s.slotsInUse(banSets, now) }

func (s Store) slotsInUse(sets int, now uint64) (count int) {
	for set := range sets {
		first := slot(headerWords + set*setWords)
		for at := first; at < first+setSlots; at++ {
			if atomic.LoadUint64(s.tag(at)) != 0 && int64(atomic.LoadUint64(s.time(at))-now) > 0 {
				count++
			}
		}
	}
	return count
}
