package limit

import "sync/atomic"

// How many buckets and bans the stores have seats for.
const (
	BucketSeats = bucketSets * seats
	BanSeats    = banSets * seats
)

// TakenByBuckets counts the buckets that are not full at a time in nanoseconds. A full one needs no seat.
func (s Store) TakenByBuckets(now uint64) int { return s.taken(bucketSets, now<<tickShift) }

// TakenByBans counts the seats of bans that have not ended, whether or not the policy still has their rule.
func (s Store) TakenByBans(now uint64) int { return s.taken(banSets, now) }

func (s Store) taken(sets int, now uint64) (count int) {
	for set := range sets {
		first := seat(headerWords + set*setWords)
		for at := first; at < first+seats; at++ {
			if atomic.LoadUint64(s.key(at)) != 0 && int64(atomic.LoadUint64(s.time(at))-now) > 0 {
				count++
			}
		}
	}
	return count
}
