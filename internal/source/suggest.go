package source

import "strings"

// longestTypo bounds the quadratic comparison of two words.
const longestTypo = 64

// Closest returns the candidate that word is likely a misspelling of, or "" if none is near.
func Closest(word string, candidates []string) string {
	if len(word) > longestTypo {
		return ""
	}
	word = strings.ToLower(word)
	best, least := "", max(len(word)/3, 1)+1
	for _, candidate := range candidates {
		if max(len(candidate)-len(word), len(word)-len(candidate)) >= least {
			continue
		}
		if distance := editDistance(word, strings.ToLower(candidate)); distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

// editDistance counts insertions, deletions, changes, and swaps of neighbours.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := old[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, old[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
