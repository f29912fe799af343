package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxFileSize is the size of the largest config file, in bytes.
	MaxFileSize = 1 << 20

	maxSocketPath = 107 // sockaddr_un holds 108 bytes, with the final NUL
	// Slurm keeps these timeouts in 16 bits, and reserves the top two values.
	maxSlurmTimeout = 65533 * time.Second
	day             = 24 * time.Hour
)

// Locate returns the config file's path: the flag's value, else
// $SLURM_GCPD_CONFIG, else DefaultPath.
func Locate(flag string) string {
	return cmp.Or(flag, os.Getenv("SLURM_GCPD_CONFIG"), DefaultPath)
}

// Load reads and validates a file. Mistakes in it come back as an *Error.
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config (name another with --config or $SLURM_GCPD_CONFIG): %w", err)
	}
	return Parse(path, data)
}

// readFile reads just enough of an oversized file to tell that it is.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	return data, errors.Join(err, file.Close())
}

// Parse validates a file's content. The path names it in messages and anchors
// its relative paths. Every error is an *Error.
func Parse(path string, data []byte) (*Config, error) {
	if len(data) > MaxFileSize {
		return nil, &Error{Problems: []Problem{{File: path, Message: "is larger than 1 MiB; is it the right file?"}}}
	}
	text := decodeText(data)
	root, err := parseDocument(path, text)
	if err != nil {
		return nil, syntaxErrors(path, text, err)
	}
	cfg := readConfig(root)
	if err := root.doc.finish(); err != nil {
		return nil, err
	}
	cfg.digest = sha256.Sum256(data)
	return cfg, nil
}

// Edited reports whether the file is no longer the one that was read.
func (c *Config) Edited() bool {
	data, err := readFile(c.Path)
	return err != nil || sha256.Sum256(data) != c.digest
}

// decodeText undoes byte order marks and other line ends, inside multi-line strings too.
func decodeText(data []byte) string {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
}

// syntaxErrors finds further errors by dropping each bad "key = value" line,
// since the parser stops at the first.
func syntaxErrors(path, text string, err error) *Error {
	const most = 20
	report := &Error{}
	lines := strings.Split(text, "\n")
	// The parser quotes what it stumbled on, and a refused reload is logged and shown
	// to everyone. Once a metadata line is dropped, any later line may be its value.
	secret, quoted := false, regexp.MustCompile(`"(?:[^"\\]|\\.){2,}"`)
	for err != nil && len(report.Problems) < most {
		problem := Problem{File: path, Message: err.Error()}
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			problem.Line, problem.Key, problem.Message = syntax.Position.Line, syntax.LastKey, syntax.Message
		}
		i := min(max(problem.Line, 1), len(lines)) - 1
		_, value, assigns := strings.Cut(lines[i], "=")
		if !assigns && len(report.Problems) > 0 {
			break // probably the rest of a value whose first line was dropped
		}
		if secret = secret || strings.Contains(problem.Key+lines[i], "metadata"); secret {
			problem.Message = quoted.ReplaceAllString(problem.Message, `"..."`)
		}
		problem.Message += syntaxAdvice(lines[i], value)
		report.Problems = append(report.Problems, problem)
		if !assigns {
			break
		}
		lines[i] = ""
		_, err = parseDocument(path, strings.Join(lines, "\n"))
	}
	return report
}

func syntaxAdvice(line, value string) string {
	value = strings.TrimSpace(value)
	switch {
	case strings.ContainsAny(line, "“”‘’"):
		return `; replace the curly quotes with plain ones (")`
	case strings.Contains(line, "\u00a0"):
		return "; replace the no-break space with a plain one"
	case value != "" && !strings.ContainsAny(value, `"'`) && strings.ContainsAny(value, letters+"/"):
		return "; text and durations go in double quotes, and true and false in lower case"
	}
	return ""
}

func readConfig(root *table) *Config {
	cfg := &Config{
		Path:    root.doc.path,
		Cluster: parsed(root, "cluster", "", parseCluster),
		Project: parsed(root, "project", "", parseProject),
		Region:  parsed(root, "region", "", parseRegion),
		Daemon:  readDaemon(root.table("daemon")),
		Slurm:   readSlurm(root.table("slurm")),
		Compute: readCompute(root.table("compute")),
		Cost:    readCost(root.table("cost")),
		claims:  claims{},
	}
	cfg.readNodesets(root.table("nodeset"))
	cfg.readGroups(root.table("instances"))
	cfg.claims = nil
	cfg.readPartitions(root.table("partition"))
	cfg.limitBoots()
	const where = ", above the first [section]"
	root.require("cluster", `add a short name for the cluster, such as cluster = "hpc"`+where)
	root.require("project", `add the project's ID, such as project = "my-project"`+where)
	root.require("region", `add one, such as region = "us-central1"`+where)
	return cfg
}

func readDaemon(t *table) Daemon {
	d := Daemon{
		StateDir:          t.file("state_dir", DefaultStateDir),
		Socket:            t.file("socket", DefaultSocket),
		Listen:            parsed(t, "listen", DefaultListen, parseListen),
		WebConfig:         t.file("web_config", ""),
		SyncInterval:      t.duration("sync_interval", 15*time.Second, 10*time.Millisecond, day),
		OrphanGrace:       t.duration("orphan_grace", 90*time.Second, 0, 30*day),
		MaxRepairsPerSync: t.integer("max_repairs_per_sync", 100, 1, math.MaxInt32),
		Backoff:           t.duration("backoff", time.Minute, 10*time.Millisecond, day),
	}
	d.MaxBackoff = t.duration("max_backoff", max(15*time.Minute, d.Backoff), 10*time.Millisecond, day)
	if d.MaxBackoff < d.Backoff && !t.faulty["backoff"] {
		t.fail("max_backoff", "is shorter than backoff (%v); raise it, or lower backoff", d.Backoff)
	}
	if len(d.Socket) > maxSocketPath {
		t.fail("socket", "the path has %d bytes and Linux allows a socket %d; use a shorter directory", len(d.Socket), maxSocketPath)
	}
	return d
}

func readSlurm(t *table) Slurm {
	seconds := func(key string, longest time.Duration) (time.Duration, bool) {
		d := t.duration(key, 5*time.Minute, time.Second, longest)
		if d%time.Second != 0 {
			t.fail(key, "must be whole seconds, which is what Slurm counts in")
		}
		return d, t.has(key)
	}
	s := Slurm{
		Conf:       t.file("conf", ""),
		BinDir:     t.file("bin_dir", ""),
		HookDir:    t.file("hook_dir", ""),
		Prolog:     !t.has("prolog") || t.boolean("prolog"),
		Controller: parsed(t, "controller", "", parseHost),

		SharedPartitions: t.list("shared_partitions", func(name string) (string, error) { return name, nil }),
	}
	s.Explicit.Prolog = t.has("prolog")
	s.ResumeTimeout, s.Explicit.ResumeTimeout = seconds("resume_timeout", maxSlurmTimeout)
	s.SuspendTimeout, s.Explicit.SuspendTimeout = seconds("suspend_timeout", maxSlurmTimeout)
	s.SuspendTime, s.Explicit.SuspendTime = seconds("suspend_time", 365*day)
	if !FitsSlurmConf(s.HookDir) || strings.Contains(s.HookDir, " ") {
		t.fail("hook_dir", "Slurm cannot run a program whose path holds a blank, #, quote or backslash; use another directory")
	}
	return s
}

func readCompute(t *table) Compute {
	return Compute{
		Endpoint:              parsed(t, "endpoint", "", parseEndpoint),
		CredentialsFile:       t.file("credentials_file", ""),
		MaxWritesPerMinute:    t.integer("max_writes_per_minute", 0, 0, math.MaxInt32),
		MaxReadsPerMinute:     t.integer("max_reads_per_minute", 0, 0, math.MaxInt32),
		MaxRunningBulkInserts: t.integer("max_running_bulk_inserts", 0, 0, math.MaxInt32),
	}
}
