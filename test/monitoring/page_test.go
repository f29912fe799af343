package monitoring

import (
	"context"
	"image/color"
	"image/png"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// screenshotsVar names a directory in which to keep the screenshots.
const screenshotsVar = "SLURM_GCPD_SCREENSHOTS"

// paused is the page that does not reload under a slow browser.
const paused = "/?paused"

// inBrowser runs a test in a network namespace that has only loopback, since no
// set of flags is known to silence every Chromium.
func inBrowser(t *testing.T, body func(t *testing.T)) {
	need(t, "chromium")
	slurmtest.Run(t, body)
}

// rendering is a page as Chromium has built and drawn it.
type rendering struct {
	t        testing.TB
	elements []*html.Node
	text     string
	pixels   map[color.RGBA]int
}

func (s *site) browse(name, path string) rendering {
	s.t.Helper()
	home := s.t.TempDir()
	shot := filepath.Join(home, name+".png")
	if dir := os.Getenv(screenshotsVar); dir != "" {
		shot = filepath.Join(dir, name+".png")
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + filepath.Join(s.dir, "browser-"+name), "--force-color-profile=srgb", "--hide-scrollbars", "--window-size=1240,890",
		"--screenshot=" + shot, "--dump-dom", "http://" + s.address + path,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium will not start as root with one
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*patience)
	defer cancel()
	var log strings.Builder
	cmd := exec.CommandContext(ctx, need(s.t, "chromium"), args...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = []string{"HOME=" + s.dir, "PATH=" + os.Getenv("PATH")}, &log, patience
	dom, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%v\n%s", err, &log)
	}

	r := rendering{t: s.t, pixels: map[color.RGBA]int{}}
	root, err := html.Parse(strings.NewReader(string(dom)))
	must(s.t, err)
	for n := range root.Descendants() {
		if n.Type == html.ElementNode {
			r.elements = append(r.elements, n)
		} else if n.Type == html.TextNode && strings.TrimSpace(n.Data) != "" {
			r.text += n.Data + " "
		}
	}
	picture, err := png.Decode(strings.NewReader(read(s.t, shot)))
	must(s.t, err)
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			r.pixels[color.RGBAModel.Convert(picture.At(x, y)).(color.RGBA)]++
		}
	}
	return r
}

func attribute(n *html.Node, key string) string {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == key }); i >= 0 {
		return n.Attr[i].Val
	}
	return ""
}

func (r rendering) wantCells(state control.State, want int) {
	r.t.Helper()
	got := 0
	for _, n := range r.elements {
		if n.Data == "a" && attribute(n, "class") == string(state) {
			got++
		}
	}
	if got != want {
		r.t.Errorf("%d cells are %s, want %d", got, state, want)
	}
}

func (r rendering) wantText(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.text, part) {
			r.t.Errorf("%q is missing from:\n%s", part, r.text)
		}
	}
}

// wantInert fails on anything that could run, load, or lead away.
func (r rendering) wantInert() {
	r.t.Helper()
	for _, n := range r.elements {
		if slices.Contains([]string{"script", "img", "iframe", "object", "embed", "marquee"}, n.Data) {
			r.t.Errorf("the page has a <%s>", n.Data)
		}
		for _, a := range n.Attr {
			local := regexp.MustCompile(`^\?(explain=|(vms|events)(=|$))`).MatchString(a.Val) || a.Val == "./" || a.Val == "data:,"
			if strings.HasPrefix(a.Key, "on") || a.Key == "src" || a.Key == "href" && !local {
				r.t.Errorf("a <%s> has %s=%q", n.Data, a.Key, a.Val)
			}
		}
	}
}

func TestPageShowsABurst(t *testing.T) {
	inBrowser(t, func(t *testing.T) {
		s := newSite(t, `
[nodeset.cpu]
instance_template = "compute"
max_nodes = 340
zones     = ["us-central1-a"]
[nodeset.gpu]
instance_template = "compute"
machine_type = "a2-highgpu-8g"
max_nodes = 32
zones     = ["us-central1-a"]
fallback  = [{ zones = ["us-central1-b"] }]
`)
		s.serve()
		s.submit("cpu", 240)
		s.awaitNodes(control.Booting, 240)
		s.startSlurmd(s.cloud.VMs()[:150])
		s.awaitNodes(control.Up, 150)
		for _, zone := range []string{"us-central1-a", "us-central1-b"} {
			s.cloud.SetCapacity(gcesim.Pool{Zone: zone, MachineType: "a2-highgpu-8g"}, 0)
		}
		job := s.submit("gpu", 1)
		s.await("the GPU node to fail and be back in the pool", func() bool {
			state, _ := s.slurm.Job(job)
			gpu := s.status().Nodesets[1]
			return state.Restarts > 0 && gpu.Resting && gpu.Nodes[control.Off] == 32
		})

		page := s.browse("page", paused)
		page.wantInert()
		page.wantCells(control.Up, 150)
		page.wantCells(control.Booting, 90)
		page.wantText("nodeset gpu is in back-off until", "1 node of gpu failed", "150/240 up, 90 booting", "Slurm called the hook")
		// Only if the content security policy lets the styles through.
		for state, want := range map[control.State]color.RGBA{control.Up: {0x23, 0xa0, 0x7a, 0xff}, control.Booting: {0x4c, 0x9b, 0xe8, 0xff}} {
			if page.pixels[want] < 90*100 {
				t.Errorf("only %d pixels have the colour of %s", page.pixels[want], state)
			}
		}
	})
}

func TestHostileTextOnAPageOfTenThousandNodes(t *testing.T) {
	inBrowser(t, func(t *testing.T) {
		const (
			hostile = `</p></pre></title><script>document.body.remove()</script><img src=x onerror=alert(1)><marquee>{{.}}&amp;`
			secret  = "token=swordfish"
		)
		s := newSite(t, "[nodeset.cpu]\ninstance_template = \"compute\"\nmax_nodes = 10000\nzones = [\"us-central1-a\"]\n")
		s.remember(store.Event{At: time.Now(), Nodes: "hpc-cpu-9999", Reason: "<img src=x>", Message: "never registered \u202e" + hostile, Console: secret})
		s.serve()
		must(t, s.slurm.Admin("update", "nodename=hpc-cpu-9999", "state=drain", "reason="+hostile))
		s.awaitNodes(control.Down, 1)
		s.cloud.SetFaults(func(r gcesim.Request) (fault gcesim.Fault) {
			if strings.HasSuffix(r.Method, "bulkInsert") {
				fault.OperationCode, fault.Message = "ZONE_RESOURCE_POOL_EXHAUSTED", hostile
			}
			return fault
		})
		job := s.submit("cpu", 1)
		s.await("the node to fail and be back in the pool", func() bool {
			state, _ := s.slurm.Job(job)
			return state.Restarts > 0 && s.status().Nodesets[0].Nodes[control.Off] == 9999
		})

		for name, path := range map[string]string{"large": paused, "node": "/?explain=hpc-cpu-9999", "unknown": "/?explain=" + url.QueryEscape(`">`+hostile)} {
			page := s.browse(name, path)
			page.wantInert()
			page.wantText(hostile)
			if strings.Contains(page.text, secret) || strings.Contains(page.text, "\u202e") {
				t.Errorf("%s shows a console, or turns text around", path)
			}
			switch name {
			case "large":
				page.wantCells(control.Down, 1)
				page.wantText("ZONE_RESOURCE_POOL_EXHAUSTED: " + hostile)
			case "node":
				page.wantText("hpc-cpu-9999 was ", "never registered", "state=resume")
			}
		}
	})
}

func TestPageOnlyReads(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneNodeset)
	s.serve()
	for path, want := range map[string]int{"/": http.StatusOK, "/?explain=nobody": http.StatusNotFound, "/v1/status": http.StatusNotFound} {
		if got, _ := get(t, http.DefaultClient, "http://"+s.address+path); got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
	for path, want := range map[string]bool{"/": true, paused: false} {
		if _, text := get(t, http.DefaultClient, "http://"+s.address+path); strings.Contains(text, `http-equiv="refresh"`) != want {
			t.Errorf("whether %s reloads: want %t", path, want)
		}
	}
	response, err := http.PostForm("http://"+s.address, nil)
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusMethodNotAllowed {
		t.Errorf("a POST got %s", response.Status)
	}
}
