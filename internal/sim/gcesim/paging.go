package gcesim

import (
	"encoding/base64"
	"strconv"
	"strings"
)

// pager fills one page of a list.
type pager[T any] struct {
	match       predicate[T]
	newestFirst bool
	room        int
	query       string // what a token is valid for
	// The page starts at this cursor of this zone.
	zone, cursor string
	next         *string
}

func newPager[T any](c *Cloud, k *call, fields fieldSet[T]) (*pager[T], *refusal) {
	p := &pager[T]{room: c.opts.PageSize}
	var refused *refusal
	if p.match, refused = parseFilter(k.Filter, fields); refused != nil {
		return nil, refused
	}
	order := k.query.Get("orderBy")
	p.newestFirst = order == "creationTimestamp desc"
	if order != "" && order != "name" && !p.newestFirst {
		return nil, invalid("orderBy", order, "Only sorting by name or creationTimestamp desc is supported.")
	}
	if order != "" && k.Filter != "" && !c.opts.Lenient.SortFilteredLists {
		return nil, invalid("orderBy", order, "Specifying both a list filter and sort order is not currently supported.")
	}
	if text := k.query.Get("maxResults"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 || n > maxPageSize {
			return nil, invalid("maxResults", text, "Must be between 0 and 500.")
		}
		if n > 0 {
			p.room = min(p.room, n)
		}
	}
	p.query = fingerprint(k.Method, k.Project, k.Region, k.Zone, k.Filter, order)
	if token := k.query.Get("pageToken"); token != "" {
		text, err := base64.RawURLEncoding.DecodeString(token)
		parts := strings.Split(string(text), " ")
		if err != nil || len(parts) != 3 || parts[0] != p.query {
			return nil, invalid("pageToken", token, "Supplied restart token is not valid for this request.")
		}
		p.zone, p.cursor = parts[1], parts[2]
	}
	if !c.opts.Lenient.FullPages {
		switch c.rand.IntN(8) {
		case 0:
			p.room = 0
		case 1:
			p.room = 1 + c.rand.IntN(p.room)
		}
	}
	return p, nil
}

// take returns what fits of a table, and sets next if a match is left over.
func (p *pager[T]) take(t *table[T], zone string) []T {
	var items []T
	start := ""
	if zone == p.zone {
		start = p.cursor
	}
	for cursor, item := range t.from(start, p.newestFirst) {
		if !p.match(item) {
			continue
		}
		if p.room == 0 {
			p.next = new(base64.RawURLEncoding.EncodeToString([]byte(p.query + " " + zone + " " + cursor)))
			break
		}
		p.room--
		items = append(items, item)
	}
	return items
}

// listPage renders one page of a table.
func listPage[T, M any](c *Cloud, k *call, t *table[T], fields fieldSet[T], render func(T) M) (items []M, next *string, refused *refusal) {
	p, refused := newPager(c, k, fields)
	if refused != nil {
		return nil, nil, refused
	}
	for _, item := range p.take(t, "") {
		items = append(items, render(item))
	}
	return items, p.next, nil
}
