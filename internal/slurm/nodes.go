package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ErrNoNodes means that Slurm answered and listed no node.
var ErrNoNodes = errors.New("scontrol lists no nodes: check that slurm.conf defines them and, on Slurm 22.05, sets PrivateData=cloud")

// NodeTable is every node that Slurm shows.
type NodeTable struct {
	Nodes map[string]Node
	// Unreadable names the nodes whose state is unknown, or gives the start of a line that names none.
	Unreadable []string
}

// Nodes reads all nodes. Nodes share their Partitions slices, which must not be changed.
func (c *Client) Nodes(ctx context.Context) (NodeTable, error) {
	return c.SomeNodes(ctx, func([]byte) bool { return true })
}

// SomeNodes is Nodes without the cost of parsing those that are not wanted.
func (c *Client) SomeNodes(ctx context.Context, wanted func(name []byte) bool) (NodeTable, error) {
	parser := newNodeParser(wanted)
	if err := c.read(ctx, parser.add, "scontrol", "-a", "-o", "show", "nodes"); err != nil {
		return NodeTable{}, fmt.Errorf("reading nodes: %w", err)
	}
	if len(parser.table.Nodes) > 0 || parser.skipped {
		return parser.table, nil
	}
	if bad := parser.table.Unreadable; len(bad) > 0 {
		return NodeTable{}, fmt.Errorf("reading nodes: none of %d lines can be read, the first being %q", len(bad), bad[0])
	}
	return NodeTable{}, ErrNoNodes
}

// ParseNodes reads what "scontrol -o show nodes" has printed.
func ParseNodes(printed []byte) NodeTable {
	parser := newNodeParser(func([]byte) bool { return true })
	for line := range bytes.Lines(printed) {
		parser.add(bytes.TrimSuffix(line, []byte{'\n'}))
	}
	return parser.table
}

func newNodeParser(wanted func(name []byte) bool) *nodeParser {
	return &nodeParser{
		wanted: wanted, table: NodeTable{Nodes: map[string]Node{}},
		texts: map[string]string{}, lists: map[string][]string{}, bad: map[string]bool{},
	}
}

type nodeParser struct {
	wanted  func(name []byte) bool
	skipped bool   // a node that was not wanted
	unread  []byte // the last line, if it is such a one's; it matters only if the next is no node's

	table NodeTable
	texts map[string]string   // values that many nodes have in common
	lists map[string][]string // likewise
	bad   map[string]bool
	stamp *regexp.Regexp // compiled when the first reason is met
	// inText is set after a line that ended in free text: Comment and Extra are printed with their newlines.
	inText bool
	last   string // the node whose text that is
}

func (p *nodeParser) add(line []byte) {
	rest, isNode := bytes.CutPrefix(line, []byte("NodeName="))
	if !isNode {
		if len(p.unread) > 0 {
			p.inText, p.unread = hasText(p.unread), p.unread[:0]
		}
		if node, ok := p.table.Nodes[p.last]; ok && p.inText {
			p.parseTail(&node, line)
			p.table.Nodes[p.last] = node
		}
		if !p.inText && len(bytes.TrimSpace(line)) > 0 && string(line) != "No nodes in the system" {
			p.reject(excerpt(line))
		}
		return
	}
	name, rest, _ := bytes.Cut(rest, []byte{' '})
	if len(name) == 0 {
		p.reject(excerpt(line))
		return
	}
	if !p.wanted(name) {
		p.skipped, p.last, p.unread = true, "", append(p.unread[:0], rest...)
		return
	}
	p.unread = p.unread[:0]
	node := Node{Name: string(name)}
	p.last = node.Name
	// Of two lines for a node one comes from somebody's Comment, and nothing says which.
	if _, twice := p.table.Nodes[node.Name]; !p.parse(&node, rest) || twice || p.bad[node.Name] {
		delete(p.table.Nodes, node.Name)
		p.reject(node.Name)
		return
	}
	p.table.Nodes[node.Name] = node
}

// hasText reports whether a node's line may go on over the next ones.
func hasText(line []byte) bool {
	return slices.ContainsFunc([]string{" Reason=", " Comment=", " Extra=", " Instance"}, func(key string) bool { return bytes.Contains(line, []byte(key)) })
}

func (p *nodeParser) reject(name string) {
	if !p.bad[name] {
		p.bad[name] = true
		p.table.Unreadable = append(p.table.Unreadable, name)
	}
}

// parse fills in node from the key=value words after its name, and reports whether they were sound.
func (p *nodeParser) parse(node *Node, rest []byte) bool {
	sound, sawBoot := true, false
	sockets, coresPerSocket, usable := 0, 0, 0
	p.inText = false
	for len(rest) > 0 && !p.inText {
		from := rest
		var word []byte
		word, rest, _ = bytes.Cut(rest, []byte{' '})
		key, value, _ := bytes.Cut(word, []byte{'='})
		var err error
		switch string(key) {
		case "CPUTot":
			node.CPUs, err = strconv.Atoi(string(value))
		case "CPUEfctv":
			usable, _ = strconv.Atoi(string(value)) // only costs need it, and they then go by CPUTot
		case "SlurmdStartTime":
			at, _ := parseTime(value) // likewise, and they then go by when the node was seen up
			node.Joined = StampOf(at)
		case "RealMemory":
			node.RealMemory, err = strconv.Atoi(string(value))
		case "Sockets":
			sockets, err = strconv.Atoi(string(value))
		case "CoresPerSocket":
			coresPerSocket, err = strconv.Atoi(string(value))
		case "TmpDisk":
			size, _ := strconv.ParseUint(string(value), 10, 32) // only a change of it matters
			node.TmpDisk = uint32(size)
		case "Gres":
			node.Gres = orEmpty(p.shared(value))
		case "NodeAddr":
			if node.Addr = node.Name; string(value) != node.Name {
				node.Addr = orEmpty(string(value))
			}
		case "OS":
			rest = skipOS(from)
		case "State":
			p.parseState(node, value)
		case "Partitions":
			list, ok := p.lists[string(value)]
			if !ok {
				list = splitList(orEmpty(string(value)))
				p.lists[string(value)] = list
			}
			node.Partitions = list
		case "BootTime":
			node.BootTime, err = parseTime(value)
			sawBoot = true
		case "LastBusyTime":
			at, _ := parseTime(value) // only slices need it, and they then go by their boot
			node.LastBusy = StampOf(at)
		case "Reason":
			node.Reason = p.parseReason(bytes.TrimPrefix(from, []byte("Reason=")))
			p.inText = true
		case "Comment", "Extra", "InstanceId", "InstanceType":
			p.inText = true
		case "Topology":
			node.Topology = orEmpty(p.shared(value))
		}
		if p.inText {
			p.parseTail(node, from)
			node.Report = parseReport(from)
		}
		sound = sound && err == nil
	}
	if node.Cores = int32(sockets * coresPerSocket); usable > 0 {
		node.SpecCPUs = int32(max(0, node.CPUs-usable))
	}
	return sound && sawBoot && node.Base != ""
}

func parseReport(text []byte) string {
	_, text, _ = bytes.Cut(text, []byte("Comment="+OwnPrefix))
	if report, _, whole := bytes.Cut(text, []byte(ownSuffix)); whole {
		return string(report)
	}
	return ""
}

// parseTail reads, from the end, the keys that Slurm prints after a node's free text.
func (p *nodeParser) parseTail(node *Node, text []byte) {
	node.InstanceType, node.Topology = "", "" // one on an earlier line was part of the text
	for {
		text = bytes.TrimRight(text, " ")
		start := bytes.LastIndexByte(text, ' ') + 1
		switch key, value, _ := bytes.Cut(text[start:], []byte{'='}); string(key) {
		case "InstanceType":
			node.InstanceType = orEmpty(p.shared(value))
			return
		case "Topology":
			node.Topology = orEmpty(p.shared(value))
		case "ReservationName", "TLSCertLastRenewal":
		default:
			return
		}
		text = text[:start]
	}
}

func (p *nodeParser) shared(value []byte) string {
	text, ok := p.texts[string(value)]
	if !ok {
		text = string(value)
		p.texts[text] = text
	}
	return text
}

// skipOS returns what follows the OS, which is whatever the node's uname says. Its three fields
// fit in the window, and the words between RealMemory and the next free text do not, so the last
// RealMemory there is Slurm's own.
func skipOS(text []byte) []byte {
	const window = 220
	next := []byte(" RealMemory=")
	at := bytes.LastIndex(text[:min(len(text), window)], next)
	if at < 0 {
		at = bytes.Index(text, next)
	}
	if at < 0 {
		return nil
	}
	return text[at:]
}

func (p *nodeParser) parseState(node *Node, state []byte) {
	base, flags, _ := bytes.Cut(state, []byte{'+'})
	node.Base, node.Flags = Base(p.shared(base)), 0
	for len(flags) > 0 {
		var name []byte
		name, flags, _ = bytes.Cut(flags, []byte{'+'})
		node.Flags |= parseFlag(name)
	}
}

// parseReason reads "first line [user@time]", then further lines after eight blanks each, up to the next key.
func (p *nodeParser) parseReason(text []byte) string {
	const (
		indent  = "        "
		nextKey = ` +(?:Comment|Extra|InstanceId|InstanceType|ReservationName|TLSCertLastRenewal|Topology)=`
	)
	if p.stamp == nil {
		p.stamp = regexp.MustCompile(`( \[[^ \[\]]+@[0-9T:-]+\])(?: *$|` + indent + `| +[A-Z]\w*=)|(` + nextKey + `)`)
	}
	// Text that looks like a key is part of the reason so long as the stamp is still to come.
	end := len(text)
	for from := 0; ; {
		match := p.stamp.FindSubmatchIndex(text[from:])
		if match == nil {
			return p.shared(bytes.TrimRight(text[:end], " "))
		}
		if match[2] < 0 {
			end = min(end, from+match[0])
			from += match[1]
			continue
		}
		first, more := text[:from+match[2]], text[from+match[3]:]
		if !bytes.HasPrefix(more, []byte(indent)) {
			return p.shared(first)
		}
		for _, match := range p.stamp.FindAllSubmatchIndex(more, -1) {
			if match[4] >= 0 {
				more = more[:match[4]]
				break
			}
		}
		return string(first) + strings.ReplaceAll(strings.TrimRight(string(more), " "), indent, "\n")
	}
}

// parseTime reads seconds since 1970, as Exec asks for, or Slurm's default of local time.
func parseTime(value []byte) (time.Time, error) {
	switch string(value) {
	case "None", "Unknown", "N/A":
		return time.Time{}, nil
	}
	if bytes.IndexByte(value, 'T') >= 0 {
		return time.ParseInLocation("2006-01-02T15:04:05", string(value), time.Local)
	}
	seconds, err := strconv.ParseInt(string(value), 10, 64)
	return time.Unix(seconds, 0), err
}
