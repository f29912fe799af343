package page

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

func TestOneDownNodeShowsInTheLargestCluster(t *testing.T) {
	const nodes = 65536
	var m control.NodeMap
	for i := range nodes {
		m.Names, m.States = append(m.Names, fmt.Sprint("n", i)), append(m.States, control.Up)
	}
	m.States[nodes-1] = control.Down
	overview := control.Overview{Maps: []control.NodeMap{m}}
	overview.Nodesets = []control.NodesetStatus{{Nodes: map[control.State]int{control.Up: nodes - 1, control.Down: 1}}}

	cells := string(describe(overview, time.Now()).Sets[0].Cells)
	if count := strings.Count(cells, "<a "); count > maxCells || strings.Count(cells, `class="down" href="?explain=n65535"`) != 1 {
		t.Errorf("%d cells, ending %s", count, cells[len(cells)-200:])
	}
}
