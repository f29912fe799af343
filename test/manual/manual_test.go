package manual

import (
	"cmp"
	"errors"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
)

func eachPage(t *testing.T, visit func(page, prose string, blocks []Block)) {
	t.Helper()
	pages, err := Pages()
	for _, page := range pages {
		prose, blocks, readErr := Read(page)
		err = errors.Join(err, readErr)
		visit(page, prose, blocks)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestLinksLeadSomewhereAndEachPageHasOne(t *testing.T) {
	anchors, links := map[string]bool{}, map[string]string{}
	eachPage(t, func(page, prose string, _ []Block) {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(prose, -1) {
			anchors[page+"#"+strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")] = true
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(prose, -1) {
			links[path.Join(path.Dir(page), cmp.Or(link[1], path.Base(page)))+link[2]] += " " + page
		}
	})
	for link, from := range links {
		if _, err := os.Stat(path.Join(Root, link)); err != nil && !anchors[link] {
			t.Errorf("there is no %s, to which these link:%s", link, from)
		}
	}
	eachPage(t, func(page, _ string, _ []Block) {
		if !strings.Contains(links[page], "README.md") && page != "README.md" {
			t.Errorf("the README does not list %s", page)
		}
	})
}

func TestManualHasNoPrivateWords(t *testing.T) {
	code, private := regexp.MustCompile("`[^`]*`|\\]\\([^)]*\\)"), regexp.MustCompile(`(?i)\b(ladder|rungs?|rests|resting|benched|verdict|namesake|stranger's|fingerprint|stale|mend(s|ed)?|passed over)\b`)
	eachPage(t, func(page, prose string, _ []Block) {
		if words := private.FindAllString(code.ReplaceAllString(prose, ""), -1); words != nil && page != "docs/architecture.md" && page != "docs/glossary.md" {
			t.Errorf("%s has %q", page, words)
		}
	})
}

func pageText(t *testing.T, page string) string {
	t.Helper()
	prose, _, err := Read(page)
	if err != nil {
		t.Fatal(err)
	}
	return prose
}

func TestEveryProblemAndReasonIsListedInOrder(t *testing.T) {
	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|").FindAllStringSubmatch(pageText(t, "docs/reasons.md"), -1) {
		listed = append(listed, row[1])
	}
	if !slices.IsSorted(listed) {
		t.Errorf("they are not in order: %q", listed)
	}
	for file, kind := range map[string]string{"problem/problem.go": "Name", "fleet/reasons.go": "Reason", "gce/errors.go": "Class"} {
		source, err := os.ReadFile(path.Join(Root, "internal", file))
		constants := regexp.MustCompile(kind+` += "(\w+)"`).FindAllStringSubmatch(string(source), -1)
		if err != nil || len(constants) == 0 {
			t.Fatalf("%s has no %s: %v", file, kind, err)
		}
		for _, constant := range constants {
			if !slices.Contains(listed, constant[1]) {
				t.Errorf("docs/reasons.md lacks %s", constant[1])
			}
		}
	}
}

func TestEveryJSONFieldIsDescribed(t *testing.T) {
	text := pageText(t, "docs/json.md")
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			walk(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
					if walk(field.Type); !strings.Contains(text, "`"+name+"`") {
						t.Errorf("docs/json.md lacks %s, of %s", name, typ)
					}
				}
			}
		default:
		}
	}
	walk(reflect.TypeFor[control.Status]())
	walk(reflect.TypeFor[control.Explanation]())
	walk(reflect.TypeFor[control.VMList]())
	walk(reflect.TypeFor[control.History]())
	walk(reflect.TypeFor[control.Outcome]())
	walk(reflect.TypeFor[control.Paused]())
	walk(reflect.TypeFor[ledger.Report]())
}

func TestOutputMustMatchButForWhatVaries(t *testing.T) {
	step := Step{Output: "Job 1 waits until 09:14:07,\n    after 3s.\n...\nType \"yes\" to go on: yes\n"}
	for output, want := range map[string]bool{
		"Job 1 waits until 23:00:01, after 1m2s.\nMore.\nType \"yes\" to go on: ": true,
		"Job 2 waits until 23:00:01, after 1m2s.\nType \"yes\" to go on: ":        false,
		"Job 1 waits until 23:00:01, after 1m2s.\nType \"yes\" to go on: No.":     false,
	} {
		if step.Shows(output) != want {
			t.Errorf("%q: want %t", output, want)
		}
	}
}
