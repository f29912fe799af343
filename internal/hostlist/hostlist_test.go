package hostlist_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

func expand(t testing.TB, expr string) []string {
	t.Helper()
	names, err := hostlist.Expand(expr)
	if err != nil {
		t.Fatal(err)
	}
	return names
}

// The tables hold what scontrol show hostnames, hostlist and hostlistsorted print.
func TestAgreesWithSlurm(t *testing.T) {
	// Some version of Slurm crashes on these, or makes up names.
	garbage := []string{
		"n[1, 2]", "n[18446744073709551614-18446744073709551615]", "n99999999999999999999",
		"n[1-3", "n1-3]", "n[1-]", "n[[1-2]]", "n[1-2]]", "n[+1-2]", "n{1,2}",
	}
	// Valid from 23.11, and so accepted for every version.
	suffixed := []string{"n[1-2]x", "n[1-2]-ib,m1", "n[1-2].example.com"}
	// Slurm remembers how these were written, which names alone cannot tell.
	spelled := []string{"a[1-2][3-4]", "n1[0-2]", "n0[8-9],n10", "n[098-101],n[98-101]"}

	for _, version := range []string{"22.05", "24.11", "26.05"} {
		data, err := os.ReadFile("testdata/slurm-" + version + ".tsv")
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")[1:] {
			f := strings.Split(row, "\t")
			expr, want, invalid, compressed, sorted := f[0], strings.Fields(f[2]), f[4] != "0", f[5], f[8]
			if version == "22.05" && slices.Contains(suffixed, expr) {
				continue
			}
			t.Run(version+"/"+expr, func(t *testing.T) {
				if invalid || slices.Contains(garbage, expr) {
					if names, err := hostlist.Expand(expr); err == nil {
						t.Errorf("Expand = %q, want an error", names)
					}
					return
				}
				names := expand(t, expr)
				if !slices.Equal(names, want) {
					t.Fatalf("Expand = %q, want %q", names, want)
				}
				if slices.Contains(spelled, expr) {
					roundTrip(t, names)
					return
				}
				if got := hostlist.Sorted(names); got != sorted {
					t.Errorf("Sorted = %q, want %q", got, sorted)
				}
				if got := hostlist.Compress(names); got != compressed {
					t.Errorf("Compress = %q, want %q", got, compressed)
				}
			})
		}
	}
}

func TestSortsPrefixesNaturally(t *testing.T) {
	if got := hostlist.Sorted([]string{"c10-0", "c2-1", "c2-0", "c"}); got != "c,c2-[0-1],c10-0" {
		t.Errorf("Sorted = %q", got)
	}
}

func TestLimitsCostNoMemory(t *testing.T) {
	if n := len(expand(t, "n[1-65536]")); n != hostlist.MaxNames {
		t.Errorf("got %d names at the limit", n)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, expr := range []string{
		"n[0-65536]", "n[1-65536],m", "a[1-65536]b[1-65536]c[1-65536]d[1-65536]",
		"n[1-40000,1-40000]", "n[0-9999999999999999999]",
	} {
		if _, err := hostlist.Expand(expr); !errors.Is(err, hostlist.ErrTooMany) {
			t.Errorf("Expand(%q) = %v, want ErrTooMany", expr, err)
		}
	}
	if _, err := hostlist.Expand(strings.Repeat("n", 9000) + "[1-65536]"); err == nil || len(err.Error()) > 200 {
		t.Errorf("long names: %v, want a short error", err)
	}
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; spent > 1<<18 {
		t.Errorf("refusing took %d bytes", spent)
	}
}

func roundTrip(t *testing.T, names []string) {
	t.Helper()
	expr := hostlist.Compress(names)
	if got := expand(t, expr); !slices.Equal(got, names) {
		t.Fatalf("%q became %q and then %q", names, expr, got)
	}
}

func TestRoundTripAndOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	prefixes := []string{"", "n", "c2-", "c10-", "c02-"}
	for range 2000 {
		var names []string
		for range random.IntN(6) {
			prefix, width, from := prefixes[random.IntN(len(prefixes))], random.IntN(4), random.IntN(105)
			for i := range random.IntN(8) {
				names = append(names, fmt.Sprintf("%s%0*d", prefix, width, from+i))
			}
			if random.IntN(4) == 0 {
				names = append(names, prefix+"x")
			}
		}
		roundTrip(t, names)
		want := hostlist.Sorted(names)
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		if got := hostlist.Sorted(names); got != want {
			t.Fatalf("the same names sorted as %q and %q", want, got)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"n[1-3,07]x,m", "a[1-2]b[09-10]c[1]", "n[1-", "n1111111111111111[1111-1112]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expr string) {
		names, err := hostlist.Expand(expr)
		if err != nil {
			return
		}
		if len(names) > hostlist.MaxNames {
			t.Fatalf("%d names", len(names))
		}
		roundTrip(t, names)
	})
}

func BenchmarkLargestCluster(b *testing.B) {
	for b.Loop() {
		hostlist.Sorted(expand(b, "hpc-compute-[32768-65535,0-32767]"))
	}
}
