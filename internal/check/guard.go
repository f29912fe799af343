package check

import (
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

const guardTable = "slurm-gcpd-guard"

// controllerVM is what this machine says of itself. The metadata server is never asked.
type controllerVM struct {
	product string // its firmware's name for it
	server  string // GCE_METADATA_HOST, which Google's client obeys
	root    bool
	rules   func() (string, error)
}

func thisVM(ctx context.Context) controllerVM {
	product, _ := os.ReadFile("/sys/class/dmi/id/product_name") // every VM of Google's has it
	return controllerVM{product: string(product), server: os.Getenv("GCE_METADATA_HOST"), root: os.Geteuid() == 0, rules: func() (string, error) {
		listed, err := exec.CommandContext(ctx, "nft", "--numeric", "list", "table", "inet", guardTable).Output()
		return string(listed), err
	}}
}

// checkGuard looks in the loaded firewall rules for those that keep users from the controller's token.
func checkGuard(vm controllerVM) (f findings) {
	const subject = "the metadata server"
	if !strings.HasPrefix(vm.product, "Google") {
		return nil
	}
	if !vm.root {
		f.warn(subject, "only root can see whether it is closed to this machine's users", "run this with sudo")
		return f
	}
	addresses := []string{"169.254.169.254", "fd20:ce::254"}
	if host, _, err := net.SplitHostPort(vm.server); err == nil {
		vm.server = host
	}
	if address, err := netip.ParseAddr(vm.server); err == nil {
		addresses = []string{address.String()}
	}
	rules, err := vm.rules()
	loaded := err == nil && strings.Contains(rules, "hook output") && !strings.Contains(rules, "dormant")
	open := slices.DeleteFunc(addresses, func(address string) bool {
		return loaded && regexp.MustCompile(`daddr `+regexp.QuoteMeta(address)+` meta skuid >= 1000 tcp dport != 53 reject`).MatchString(rules)
	})
	if len(open) > 0 {
		f.warn(subject, "no rule of the guard closes "+strings.Join(open, " or ")+", so any user here can take this VM's token and make VMs",
			"install nftables, and run: systemctl enable "+guardTable+" && systemctl restart "+guardTable)
	}
	return f
}
