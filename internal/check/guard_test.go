package check

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestGuardIsJudgedByTheLoadedRules(t *testing.T) {
	const (
		google = "Google Compute Engine\n"
		loaded = `table inet slurm-gcpd-guard {
	chain output {
		type filter hook output priority 0; policy accept;
		meta skuid 64030 accept
		ip daddr 169.254.169.254 meta skuid >= 1000 tcp dport != 53 reject with tcp reset
		ip6 daddr fd20:ce::254 meta skuid >= 1000 tcp dport != 53 reject with tcp reset
	}
}`
	)
	edited := func(old, text string) string { return strings.ReplaceAll(loaded, old, text) }
	for name, c := range map[string]struct {
		vm          controllerVM
		rules, want string
	}{
		"guarded":          {controllerVM{product: google, root: true}, loaded, ""},
		"outside Google":   {controllerVM{product: "PowerEdge", root: true}, "", ""},
		"no nft, or table": {controllerVM{product: google, root: true}, "", "closes 169.254.169.254 or fd20:ce::254"},
		"IPv4 only":        {controllerVM{product: google, root: true}, edited("fd20:ce::254", "fd00::1"), "closes fd20:ce::254,"},
		"port 80 only":     {controllerVM{product: google, root: true}, edited("!= 53", "80"), "closes 169"},
		"dormant":          {controllerVM{product: google, root: true}, edited("{\n\tchain", "{\n\tflags dormant\n\tchain"), "closes 169"},
		"another address":  {controllerVM{product: google, root: true, server: "127.0.0.9:80"}, loaded, "closes 127.0.0.9"},
		"an ordinary user": {controllerVM{product: google}, "", "sudo"},
	} {
		c.vm.rules = func() (string, error) {
			if c.rules == "" {
				return "", exec.ErrNotFound
			}
			return c.rules, nil
		}
		if got := checkGuard(c.vm); (len(got) == 0) != (c.want == "") || !strings.Contains(fmt.Sprint(got), c.want) {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}
