package ledger

import (
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

var pin = flag.String("pin", "", "write the sample ledger to this `directory`, to pin a new format")

const noon = Millis(1798804800) * Second // 2027-01-01 in UTC

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) (*Ledger, State) {
	l := New(dir)
	t.Cleanup(l.Close)
	state, err := l.Load(noon)
	must(t, err)
	return l, state
}

func job(id slurm.JobID, user string) Job {
	return Job{id, slurm.JobRef(id.String()), slurm.Submitter{User: user, Account: user + "'s", Partition: "main", UID: uint32(len(user))}}
}

func sample() *Batch {
	kind := &Kind{Goods: price.Goods{Region: "r", MachineType: "n2-standard-2", Provisioning: "spot", CPUs: 2}, Rate: price.Rate{Known: true, Running: 4e9, Stopped: 1e6}}
	life := func(id uint64, level Level) *Life {
		return &Life{VM: gce.Ref{Name: "n0", ID: id}, Nodeset: "n", Kind: kind, Created: noon, Charged: noon + Hour, Level: level, Spans: []Span{{Until: noon + 2*Hour, High: Running}}}
	}
	return &Batch{
		Head:  Head{Sequence: 1, Began: noon, Through: noon + Hour, Reservations: map[string]Prepaid{"z/r": {Nodeset: "n", VMs: 3}}},
		Lives: map[uint64]*Life{2: life(2, Running)}, Ended: []*Life{life(1, Gone)}, Orders: map[string]*Order{"id": {Nodeset: "n", Kind: kind, Names: []string{"n1"}}},
		Charges: map[Key]Amount{
			{noon, "n", Jobs, job(7, "ann")}: {Cost: 1e9, Time: Hour / 4}, {noon, "n", Jobs, job(8, "bo")}: {Cost: 2e9, Time: Hour / 2},
			{Period: noon, Nodeset: "n", Use: Idle}: {Cost: 1e9, Less: 5e8, More: 1e9, Time: Hour / 4, Unpriced: Hour},
		},
	}
}

func rowsOf(t *testing.T, l *Ledger, q Query) (text string) {
	r, err := l.Report(q)
	must(t, err)
	for _, row := range r.Rows {
		text += fmt.Sprintf("%s=%g ", row.Key, row.Cost)
	}
	return text + fmt.Sprintf("%g<=%g<=%g", r.AtLeast, r.Total, r.AtMost)
}

func TestFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	if *pin != "" {
		l, _ := open(t, *pin)
		must(t, l.Commit(sample()))
	}
	packed, err := os.Open("testdata/ledger-1.db.gz")
	must(t, err)
	unpacked, err := gzip.NewReader(packed)
	must(t, err)
	data, err := io.ReadAll(unpacked)
	must(t, errors.Join(err, packed.Close(), os.WriteFile(filepath.Join(dir, fileName), data, 0o600)))

	l, state := open(t, dir)
	for want, q := range map[string]Query{
		"8=2 7=1 (idle)=1 3.5<=4<=5": {By: ByJob}, "bo=2 ann=1 (idle)=1 3.5<=4<=5": {By: ByUser}, "bo's=2 ann's=1 (idle)=1 3.5<=4<=5": {By: ByAccount},
		"main=3 (idle)=1 3.5<=4<=5": {By: ByPartition}, "n=4 3.5<=4<=5": {By: ByNodeset}, "7=1 1<=1<=1": {By: ByJob, User: "ann"},
		"n=2 2<=2<=2": {By: ByNodeset, UID: new(2)}, "8=2 2<=2<=2": {By: ByJob, Job: 8}, "0<=0<=0": {By: ByJob, Since: (noon + Hour).Time()},
	} {
		if got := rowsOf(t, l, q); got != want {
			t.Errorf("%+v gives %s, want %s", q, got, want)
		}
	}
	ended, err := l.Ended("n0")
	if life := state.Lives[0]; err != nil || len(ended) != 1 || life.Kind.Rate.Running != 4e9 || life.Spans[0].High != Running ||
		state.Orders["id"].Names[0] != "n1" || state.Head.Reservations["z/r"].VMs != 3 || state.Days[Day{DayOf(noon, 0), "n"}] != (Spend{4e9, 3e9}) {
		t.Errorf("it holds %+v and %+v (%v)", state, ended, err)
	}
}

func TestBatchThatIsSentAgainCountsOnce(t *testing.T) {
	l, _ := open(t, t.TempDir())
	must(t, errors.Join(l.Commit(sample()), l.Commit(sample())))
	if got := rowsOf(t, l, Query{By: ByNodeset}); got != "n=4 3.5<=4<=5" {
		t.Error(got)
	}
}

func TestAgeAndSizeCostDetailButNoTotal(t *testing.T) {
	l, _ := open(t, t.TempDir())
	l.mostJobs = 400
	random, total, at := rand.New(rand.NewPCG(1, 1)), price.Money(0), noon
	for sequence := range uint64(150) {
		at += Millis(random.IntN(400)) * Hour
		b := &Batch{Head: Head{Sequence: sequence + 1, Began: noon, Through: at}, Charges: map[Key]Amount{}}
		for i := range slurm.JobID(100) {
			b.Charges[Key{HourOf(at), "n", Jobs, job(slurm.JobID(sequence)*100+i+1, []string{"ann", "bo"}[i%2])}] = Amount{Cost: price.Money(i) + 1}
			total += price.Money(i) + 1
		}
		must(t, l.Commit(b))
	}
	for _, by := range Choices() {
		r, err := l.Report(Query{By: by})
		sum := 0.0
		for _, row := range r.Rows {
			sum += row.Cost
		}
		if err != nil || r.Total != total.Dollars() || math.Abs(sum-r.Total) > 1e-12 || len(r.Rows) > 401 {
			t.Errorf("by %s: %d rows add up to %g of %g, want %g (%v)", by, len(r.Rows), sum, r.Total, total.Dollars(), err)
		}
	}
	if got := rowsOf(t, l, Query{By: ByJob, Job: 15000}); got != "15000=1e-07 1e-07<=1e-07<=1e-07" {
		t.Errorf("the latest job has %s", got)
	}
}

func TestDamagedFileIsSetAsideAndANewerOneLeft(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, fileName)
	must(t, os.WriteFile(path, make([]byte, 1<<15), 0o600))
	l := New(dir)
	if _, err := l.Load(noon); !errors.As(err, new(*boltfile.LostError)) {
		t.Errorf("a damaged file gives %v", err)
	}
	_, err := os.Stat(path + ".damaged")
	must(t, errors.Join(err, l.Commit(sample()), l.file.Update(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(boltfile.MetaBucket)).Put([]byte("version"), []byte("2"))
	})))
	l.Close()
	if _, err := l.Load(noon); !errors.As(err, new(*boltfile.NewerError)) {
		t.Errorf("a newer file gives %v", err)
	}
}

func TestSavedPrices(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]int{
		`{"version":1,"read":"2027-01-01T00:00:00Z","regions":["r"],"skus":[{"description":"d","regions":["r"],"per_hour":1.5}]}`: 1, `{"version":2,"skus":[{}]}`: 0, `{"version":1,"sk`: 0,
	} {
		must(t, os.WriteFile(filepath.Join(dir, pricesFile), []byte(text), 0o600))
		if got := New(dir).Prices(); len(got.SKUs) != want || want == 1 && (got.SKUs[0].PerHour != 1.5 || !got.Read.Equal(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))) {
			t.Errorf("%s gives %+v", text, got)
		}
	}
}

func TestLifeReadsBackWholeAndNoPartOfItDoes(t *testing.T) {
	l, _ := open(t, t.TempDir())
	b := sample()
	want := b.Lives[2]
	want.VM.Project, want.VM.Zone, want.VM.ID, want.BootGB, want.Lead, want.Started, want.Stopped, want.Up = "p", "z", math.MaxUint64, 20, -5, 6, 7, 8
	want.Use, want.Listed, want.Follows, want.Spent, want.Jobs, want.Spans[0].Extra = Held, true, true, Amount{1, 2, 3, 4, 5}, []slurm.JobRef{"1_2", "3"}, [3]Millis{-1, 2, 3}
	must(t, l.Commit(b))
	state, err := l.Load(noon)
	if diff := cmp.Diff([]*Life{want}, state.Lives); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	must(t, l.file.View(func(tx *bolt.Tx) error {
		value := tx.Bucket([]byte(livesBucket)).Get(idKey(2))
		for length := range len(value) {
			if _, err := newShelf(tx).read(value[:length]); err == nil {
				t.Errorf("its first %d bytes are taken for a life", length)
			}
		}
		return nil
	}))
}
