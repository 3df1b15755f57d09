package expr

// Mirror returns a condition on a packet that holds if e may hold for a packet that goes the other way. Nil always holds.
// Addresses, ports and protocols have mirror images. If e tests anything else, the result is not exact.
func Mirror(e Expr) (image Expr, exact bool) {
	switch e := e.(type) {
	case nil, *Protocol, *Carries:
		return e, true
	case *Address:
		return &Address{e.Span, e.Proto, e.Dir.mirror(), e.Nets}, true
	case *AddressSet:
		return &AddressSet{e.Span, e.Proto, e.Dir.mirror(), e.Set}, true
	case *EtherHost:
		return &EtherHost{e.Span, e.Dir.mirror(), e.MAC}, true
	case *Ports:
		return &Ports{e.Span, e.Proto, e.Dir.mirror(), e.Low, e.High}, true
	case *Not:
		if term, exact := Mirror(e.Term); exact {
			return &Not{e.Span, term}, true
		}
	case *And:
		if terms, exact := mirrorAll(e.Terms); len(terms) > 1 {
			return &And{e.Span, terms}, exact
		} else if len(terms) == 1 {
			return terms[0], false
		}
	case *Or:
		if terms, exact := mirrorAll(e.Terms); len(terms) == len(e.Terms) {
			return &Or{e.Span, terms}, exact
		}
	}
	return nil, false
}

// mirrorAll leaves out the images that always hold.
func mirrorAll(terms []Expr) (images []Expr, allExact bool) {
	allExact = true
	for _, term := range terms {
		image, exact := Mirror(term)
		if allExact = allExact && exact; image != nil {
			images = append(images, image)
		}
	}
	return images, allExact
}

func (d Direction) mirror() Direction {
	switch d {
	case Src:
		return Dst
	case Dst:
		return Src
	default:
		return d
	}
}
