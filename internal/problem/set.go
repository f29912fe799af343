package problem

import (
	"maps"
	"slices"
	"time"
)

// Problem is a condition that lasts until it is resolved.
type Problem struct {
	Name Name
	Kind
	Detail string
	Nodes  string
	Since  time.Time // zero once it is resolved
	raised time.Time
}

// Set is the problems that stand. It is not safe for concurrent use.
type Set struct {
	Now   time.Time
	kinds map[Name]Kind
	all   map[Name]Problem
	news  []Problem
}

// NewSet returns one without problems.
func NewSet() *Set { return &Set{kinds: Kinds(), all: map[Name]Problem{}} }

func (s *Set) stands(name Name) bool {
	p, known := s.all[name]
	return known && (p.lifetime == 0 || s.Now.Sub(p.raised) <= p.lifetime)
}

// Raise notes a problem, or that it still stands.
func (s *Set) Raise(name Name, detail string) { s.RaiseFor(name, "", detail) }

// RaiseFor is Raise for one that is about some nodes.
func (s *Set) RaiseFor(name Name, nodes, detail string) {
	p := Problem{Name: name, Kind: s.kinds[name], Detail: detail, Nodes: nodes, Since: s.all[name].Since, raised: s.Now}
	if !s.stands(name) {
		p.Since = s.Now
		s.news = append(s.news, p)
	}
	s.all[name] = p
}

// Resolve ends a problem, if it stands.
func (s *Set) Resolve(name Name) {
	if _, known := s.all[name]; known {
		delete(s.all, name)
		s.news = append(s.news, Problem{Name: name})
	}
}

// Check raises a problem if there is an error, and else resolves it.
func (s *Set) Check(name Name, err error) {
	if err != nil {
		s.Raise(name, err.Error())
	} else {
		s.Resolve(name)
	}
}

// StandBy drops the problems of being in charge.
func (s *Set) StandBy() { maps.DeleteFunc(s.all, func(_ Name, p Problem) bool { return !p.ofHost }) }

// TakeNews returns the problems that have begun or ended since it was last called.
func (s *Set) TakeNews() (news []Problem) {
	news, s.news = s.news, nil
	return news
}

// Current returns those that stand and are no other's symptom, the blocking ones first.
func (s *Set) Current() []Problem {
	var blocking, others []Problem
	for _, name := range slices.Sorted(maps.Keys(s.all)) {
		switch p := s.all[name]; {
		case !s.stands(name) || slices.ContainsFunc(p.HiddenBy, s.stands):
		case p.Blocking:
			blocking = append(blocking, p)
		default:
			others = append(others, p)
		}
	}
	return append(blocking, others...)
}
