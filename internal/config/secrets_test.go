package config

import (
	"strings"
	"testing"
)

func TestErrorsQuoteNoMetadataValue(t *testing.T) {
	const head = "cluster = 'hpc'\nproject = 'my-project'\nregion = 'us-central1'\n[nodeset.a]\ninstance_template = 't'\nmax_nodes = 1\n"
	for _, text := range []string{
		`metadata = { token = swordfish }`,
		`metadata.token = swordfish`,
		`metadata = "token=swordfish"`,
		`metadata.token = ["swordfish"]`,
		`metadata.token = "swordfish\users"`,
		"[nodeset.a.metadata]\ntoken = swordfish",
		"metadata.startup-script = \"\"\"\nTOKEN=swordfish\ncd C:\\users\n\"\"\"",
		"metadata.startup-script = \"set -e\nTOKEN=swordfish\n\"",
	} {
		if _, err := Parse("config.toml", []byte(head+text)); err == nil || strings.Contains(err.Error(), "swordfish") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
