package expr

// Walk calls visit for e and then for every condition inside it, in the order written. e may be nil.
func Walk(e Expr, visit func(Expr)) {
	if e == nil {
		return
	}
	visit(e)
	switch e := e.(type) {
	case *And:
		for _, term := range e.Terms {
			Walk(term, visit)
		}
	case *Or:
		for _, term := range e.Terms {
			Walk(term, visit)
		}
	case *Not:
		Walk(e.Term, visit)
	}
}
