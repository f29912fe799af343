package control

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	faultyPath = "/v1/report-faulty"

	maxDescription = 1000
)

// FaultReasons lists the values of ReportFaulty.Reason.
const FaultReasons = "performance, silent-data-corruption, gpu-error, chip-error or unspecified"

// ReportFaulty asks for nodes' hosts to be reported to Google.
type ReportFaulty struct {
	Nodes       string `json:"nodes"` // a hostlist
	Reason      string `json:"reason,omitempty"`
	Description string `json:"description,omitempty"`
}

// Behavior checks the report, and returns its reason as Google spells it. That
// spelling is taken too, as are Cluster Toolkit's SDC and XID.
func (r ReportFaulty) Behavior() (string, error) {
	if len(r.Description) > maxDescription || !utf8.ValidString(r.Description) {
		return "", fmt.Errorf("the description must be text of at most %d bytes; shorten it", maxDescription)
	}
	switch word := strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(r.Reason), "-", "_")); word {
	case "PERFORMANCE", "CHIP_ERROR":
		return word, nil
	case "SILENT_DATA_CORRUPTION", "SDC":
		return "SILENT_DATA_CORRUPTION", nil
	case "UNRECOVERABLE_GPU_ERROR", "GPU_ERROR", "XID":
		return "UNRECOVERABLE_GPU_ERROR", nil
	case "BEHAVIOR_UNSPECIFIED", "UNSPECIFIED", "":
		return "BEHAVIOR_UNSPECIFIED", nil
	}
	return "", fmt.Errorf("%.100q is no reason that Google knows; use %s", r.Reason, FaultReasons)
}

// ReportFaulty starts reporting hosts.
func (c Client) ReportFaulty(ctx context.Context, r ReportFaulty) (Outcome, error) {
	return ask[Outcome](ctx, c, faultyPath, r)
}
