package metrics

func Names() (names []string) {
	for _, m := range catalogue {
		names = append(names, m.name)
	}
	return names
}
