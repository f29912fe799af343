package store

import (
	"encoding/json"
	"os"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The text is in running sites' databases.
const storedEstate = `{"identity":"aaaaaaaa","earlier":["bbbbbbbb"],` +
	`"places":[{"kind":"vms","cluster":"hpc","project":"p","region":"us-central1","occupied":true}],"named":["vm/1"]}`

func TestEstateJoinsAFormat1DatabaseAndCanBePeekedAt(t *testing.T) {
	data, err := os.ReadFile("testdata/format-1.db")
	must(t, err)
	dir := withFile(t, data)
	s := open(t, dir)
	want, _ := sample()
	must(t, json.Unmarshal([]byte(storedEstate), &want.Estate))
	if again, err := json.Marshal(want.Estate); err != nil || string(again) != storedEstate {
		t.Errorf("the estate is stored as %s (%v)", again, err)
	}
	must(t, s.Commit(State{Estate: want.Estate}, nil))

	var daemon sync.WaitGroup
	daemon.Go(func() {
		for range 20 {
			if err := s.Commit(State{}, []Event{{Message: "busy"}}); err != nil {
				t.Error(err)
			}
		}
	})
	defer daemon.Wait()
	for range 10 {
		got, err := Peek(dir)
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("(-want +got)\n%s", diff)
		}
	}
}

func TestPeekChangesNothing(t *testing.T) {
	dir := withFile(t, []byte("rubbish"))
	if _, err := Peek(dir); err == nil {
		t.Error("a damaged database was read")
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != 1 || files[0].Name() != fileName {
		t.Errorf("the directory has %v (%v)", files, err)
	}
	if state, err := Peek(dir + "/missing"); err != nil || state.Estate != nil {
		t.Errorf("without a directory: %v, %v", state, err)
	}
}
