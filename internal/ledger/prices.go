package ledger

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

const (
	pricesFile    = "prices.json"
	pricesVersion = 1
)

type savedPrices struct {
	Version int `json:"version"`
	price.List
}

// Prices returns the list that was saved last. It is only a cache, so one that cannot be read is empty.
func (l *Ledger) Prices() price.List {
	var saved savedPrices
	data, err := os.ReadFile(filepath.Join(l.dir, pricesFile))
	if err != nil || json.Unmarshal(data, &saved) != nil || saved.Version != pricesVersion {
		return price.List{}
	}
	return saved.List
}

// SavePrices replaces that at once.
func (l *Ledger) SavePrices(list price.List) error {
	path := filepath.Join(l.dir, pricesFile)
	data, err := json.Marshal(savedPrices{pricesVersion, list})
	if err == nil {
		err = os.WriteFile(path+".new", data, 0o644)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	return err
}
