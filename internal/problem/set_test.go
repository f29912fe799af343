package problem

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func TestWhichProblemsStand(t *testing.T) {
	for story, test := range map[string]struct {
		then func(*Set)
		want []Name
	}{
		"all three":                   {func(*Set) {}, []Name{Shadow, Template, Throttled}},
		"a cause hides its symptom":   {func(s *Set) { s.Check(Cloud, errors.New("down")) }, []Name{Cloud, Shadow, Throttled}},
		"one is resolved":             {func(s *Set) { s.Check(Template, nil) }, []Name{Shadow, Throttled}},
		"one lasts only for a while":  {func(s *Set) { s.Now = s.Now.Add(time.Hour) }, []Name{Shadow, Template}},
		"another daemon is in charge": {(*Set).StandBy, []Name{Shadow}},
	} {
		s := NewSet()
		for _, name := range []Name{Throttled, Template, Shadow} {
			s.Raise(name, "")
		}
		if test.then(s); !slices.EqualFunc(s.Current(), test.want, func(p Problem, name Name) bool { return p.Name == name }) {
			t.Errorf("%s: %+v, want %v", story, s.Current(), test.want)
		}
	}
}

func TestProblemIsNewsOnlyWhenItBeginsOrEnds(t *testing.T) {
	s := NewSet()
	s.Now = time.Unix(1e9, 0)
	for _, err := range []error{nil, errors.New("a"), errors.New("b"), nil, nil} {
		s.Check(Cloud, err)
	}
	if news := s.TakeNews(); len(news) != 2 || news[0].Detail != "a" || !news[1].Since.IsZero() {
		t.Errorf("the news is %+v", news)
	}
}
