package gcesim

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxFilterLength = 16 << 10

type predicate[T any] func(T) bool

// fieldSet is what a kind of resource can be filtered on.
type fieldSet[T any] struct {
	scalars map[string]func(T) string
	labels  func(T) map[string]string
}

// reader returns nil for an unknown field.
func (s fieldSet[T]) reader(field string) func(T) (value string, present bool) {
	if key, ok := strings.CutPrefix(field, "labels."); ok && s.labels != nil {
		return func(item T) (string, bool) { value, ok := s.labels(item)[key]; return value, ok }
	}
	if read := s.scalars[field]; read != nil {
		return func(item T) (string, bool) { value := read(item); return value, value != "" }
	}
	return nil
}

type filterParser[T any] struct {
	rest               string
	fields             fieldSet[T]
	comparison, regexp bool // the dialects seen
	or                 bool
}

func parseFilter[T any](text string, fields fieldSet[T]) (predicate[T], *refusal) {
	if strings.TrimSpace(text) == "" {
		return func(T) bool { return true }, nil
	}
	if len(text) > maxFilterLength {
		return nil, invalid("filter", text[:64], "The filter is too long.")
	}
	p := &filterParser[T]{rest: text, fields: fields}
	match, err := p.expression()
	switch {
	case err != nil:
	case p.rest != "":
		err = errors.New("unbalanced parentheses")
	case p.regexp && (p.comparison || p.or):
		err = errors.New("eq and ne cannot be mixed with other operators")
	default:
		return match, nil
	}
	return nil, invalid("filter", text, "Invalid list filter expression: "+err.Error()+".")
}

func (p *filterParser[T]) eat(token string) bool {
	var ok bool
	p.rest, ok = strings.CutPrefix(strings.TrimLeft(p.rest, " "), token)
	return ok
}

func (p *filterParser[T]) expression() (predicate[T], error) {
	var terms []predicate[T]
	var and, or bool
	for {
		term, err := p.term()
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
		if p.rest = strings.TrimLeft(p.rest, " "); p.rest == "" || p.rest[0] == ')' {
			break
		}
		if p.eat("OR ") {
			or, p.or = true, true
		} else {
			and = true
			p.eat("AND ")
		}
	}
	if and && or {
		return nil, errors.New("AND beside OR needs parentheses")
	}
	// One true term decides an OR, and one false term an AND.
	return func(item T) bool {
		return slices.ContainsFunc(terms, func(term predicate[T]) bool { return term(item) == or }) == or
	}, nil
}

func (p *filterParser[T]) term() (predicate[T], error) {
	if p.eat("(") {
		inner, err := p.expression()
		if err == nil && !p.eat(")") {
			err = errors.New("unbalanced parentheses")
		}
		return inner, err
	}
	field := p.until(" =!:<>()")
	read := p.fields.reader(field)
	if read == nil {
		return nil, fmt.Errorf("cannot filter on %q", field)
	}
	for _, operator := range []string{":*", "=", "!=", "eq ", "ne "} {
		if p.eat(operator) {
			return p.test(read, operator)
		}
	}
	return nil, fmt.Errorf("no supported operator after %q", field)
}

func (p *filterParser[T]) test(read func(T) (string, bool), operator string) (predicate[T], error) {
	if operator == ":*" {
		p.comparison = true
		return func(item T) bool { _, present := read(item); return present }, nil
	}
	want, err := p.value()
	if err != nil {
		return nil, err
	}
	matches := func(value string) bool { return value == want }
	if strings.HasSuffix(operator, "=") {
		p.comparison = true
	} else {
		p.regexp = true
		re, err := regexp.Compile("^(?:" + want + ")$")
		if err != nil {
			return nil, err
		}
		matches = re.MatchString
	}
	positive := operator == "=" || operator == "eq "
	return func(item T) bool { value, _ := read(item); return matches(value) == positive }, nil
}

func (p *filterParser[T]) value() (string, error) {
	for _, quote := range []string{`"`, "'"} {
		if p.eat(quote) {
			value := p.until(quote)
			if !p.eat(quote) {
				return "", errors.New("unclosed quote")
			}
			return value, nil
		}
	}
	if value := p.until(" ()"); value != "" {
		return value, nil
	}
	return "", errors.New("missing value")
}

func (p *filterParser[T]) until(stops string) (word string) {
	word, p.rest = cutAtAny(p.rest, stops)
	return word
}

// cutAtAny splits s before the first of the stops, or at its end.
func cutAtAny(s, stops string) (before, rest string) {
	if i := strings.IndexAny(s, stops); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}
